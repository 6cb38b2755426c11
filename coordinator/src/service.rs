//! The gRPC face. Each streaming call is a task that ends with its caller or with the server.

use std::{panic::AssertUnwindSafe, sync::Arc};

use feedmill_dataset::{Dataset, Manifest};
use feedmill_proto::v1::{
    ClusterStatus, GetStatusRequest, Heartbeat, JobEvent, JobRequest, ListLabelsRequest, ListLabelsResponse,
    ListWorkersRequest, ListWorkersResponse, Registered, RelayRequest, RelayResponse, SubstituteRequest,
    SubstituteResponse, TransformRequest, coordinator_server::Coordinator,
};
use futures::FutureExt;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use crate::{
    Context, membership, relay, session,
    state::State,
    timeline::{Ordered, blocking, check_job},
    transform,
    upload::TableRequest,
};

const QUEUED_REPLIES: usize = 8;
const LABELS_PER_MESSAGE: usize = 1 << 16;

pub(crate) struct Service(pub Arc<Context>);

type Stream<T> = ReceiverStream<Result<T, Status>>;
type Answer<T> = Result<Response<T>, Status>;

/// The way back to a streaming call's caller.
#[derive(Clone)]
pub(crate) struct Replies<T>(mpsc::Sender<Result<T, Status>>);

impl<T> Replies<T> {
    pub async fn send(&self, reply: T) -> Result<(), Status> {
        self.0.send(Ok(reply)).await.map_err(|_| Status::cancelled("the caller has gone"))
    }

    /// Sends a note, unless the caller is behind with reading.
    pub fn offer(&self, note: T) {
        let _ = self.0.try_send(Ok(note));
    }
}

pub(crate) fn stopping() -> Status {
    Status::unavailable("the coordinator is stopping")
}

impl Service {
    /// For a call that is no rank of a job.
    async fn manifest(&self, dataset: &Dataset, digest: &str) -> Result<Arc<Manifest>, Status> {
        match digest {
            "" => self.0.manifests.list_anew(dataset, None, TableRequest::default(), drop).await,
            digest => self.0.manifests.find(dataset, digest, TableRequest::default(), drop).await,
        }
    }

    fn stream<T, F>(&self, call: impl FnOnce(Arc<Context>, Replies<T>) -> F) -> Answer<Stream<T>>
    where
        T: Send + 'static,
        F: Future<Output = Result<(), Status>> + Send + 'static,
    {
        let (sender, receiver) = mpsc::channel(QUEUED_REPLIES);
        // A stream that just stopped would pass for a complete one.
        let call = AssertUnwindSafe(call(self.0.clone(), Replies(sender.clone()))).catch_unwind();
        let stopped = self.0.stopped.clone();
        tokio::spawn(async move {
            let result = tokio::select! {
                result = call => result.unwrap_or_else(|_| Err(Status::internal("the call panicked"))),
                () = sender.closed() => Ok(()),
                () = stopped.cancelled() => Err(stopping()),
            };
            if let Err(status) = result {
                let _ = sender.send(Err(status)).await;
            }
        });
        Ok(Response::new(ReceiverStream::new(receiver)))
    }
}

#[tonic::async_trait]
impl Coordinator for Service {
    type RelayStream = Stream<RelayResponse>;
    type TransformStream = Stream<RelayResponse>;
    type RunJobStream = Stream<JobEvent>;
    type ListLabelsStream = Stream<ListLabelsResponse>;
    type RegisterStream = Stream<Registered>;

    async fn relay(&self, request: Request<RelayRequest>) -> Answer<Self::RelayStream> {
        self.stream(|context, replies| relay::run(context, request.into_inner(), replies))
    }

    async fn transform(
        &self,
        request: Request<Streaming<TransformRequest>>,
    ) -> Answer<Self::TransformStream> {
        self.stream(|context, replies| transform::run(context, request.into_inner(), replies))
    }

    async fn run_job(&self, request: Request<Streaming<JobRequest>>) -> Answer<Self::RunJobStream> {
        self.stream(|context, replies| session::run(context, request.into_inner(), replies))
    }

    async fn substitute(&self, request: Request<SubstituteRequest>) -> Answer<SubstituteResponse> {
        let SubstituteRequest { job, manifest_digest, epoch, positions, attempt } = request.into_inner();
        let spec = check_job(job).await?;
        let manifest = self.manifest(&spec.dataset, &manifest_digest).await?;
        let mut ordered = Ordered::new(spec, manifest).await?;
        Ok(Response::new(SubstituteResponse {
            samples: ordered.substitutes(epoch, &positions, attempt).await?,
        }))
    }

    async fn list_labels(&self, request: Request<ListLabelsRequest>) -> Answer<Self::ListLabelsStream> {
        let ListLabelsRequest { dataset, manifest_digest } = request.into_inner();
        self.stream(|context, replies| async move {
            let manifest = Self(context).manifest(&dataset.unwrap_or_default(), &manifest_digest).await?;
            let labels: Vec<i64> =
                blocking(move || manifest.labels().map(|label| label.unwrap_or(-1)).collect()).await?;
            for labels in labels.chunks(LABELS_PER_MESSAGE) {
                replies.send(ListLabelsResponse { labels: labels.to_vec() }).await?;
            }
            Ok(())
        })
    }

    async fn register(&self, request: Request<Streaming<Heartbeat>>) -> Answer<Self::RegisterStream> {
        self.stream(|context, replies| membership::run(context, request, replies))
    }

    async fn list_workers(&self, _: Request<ListWorkersRequest>) -> Answer<ListWorkersResponse> {
        Ok(Response::new(ListWorkersResponse { workers: self.0.cluster.read(State::workers) }))
    }

    async fn get_status(&self, _: Request<GetStatusRequest>) -> Answer<ClusterStatus> {
        let mut coordinators = vec![self.0.report()];
        coordinators[0].workers.clear();
        let workers = self.0.cluster.read(|state| {
            coordinators.extend(state.peers().cloned());
            state.workers()
        });
        Ok(Response::new(ClusterStatus { coordinators, workers }))
    }
}
