//! One `RunJob` call: it opens the job, tells the state what the client says, and spells out its decisions.

use std::sync::Arc;

use feedmill_client::new_loader_id;
use feedmill_proto::{
    trace::Span,
    v1::{
        Assignment, Fetched, JobEvent, JobRequest, RankStatus, job_event::Kind as Reply,
        job_request::Kind as Request,
    },
};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::mpsc;
use tonic::{Status, Streaming};

use crate::{
    Context,
    service::{Replies, stopping},
    state::{Decision, Event},
    timeline::{Ordered, Timeline, check_job},
    upload,
};

pub(crate) async fn run(
    context: Arc<Context>,
    mut requests: Streaming<JobRequest>,
    replies: Replies<JobEvent>,
) -> Result<(), Status> {
    if context.drain.is_cancelled() {
        return Err(stopping());
    }
    let _admitted = context.free_ranks.try_acquire().map_err(|_| {
        context.cluster.apply(Event::Refused);
        Status::resource_exhausted("it serves as many ranks as its --max-ranks allows")
    })?;
    let event = |kind| JobEvent { kind: Some(kind) };
    let Some(JobRequest { kind: Some(Request::Open(mut open)) }) = requests.message().await? else {
        return Err(Status::invalid_argument("the call's first message must open a job"));
    };
    let on_progress = |files| replies.offer(event(Reply::IndexedFiles(files)));
    let ((table, upload), mut early) = (upload::channel(), Vec::new());
    let loader = if open.loader == 0 { new_loader_id() } else { open.loader };
    let (spec, _presence) = (check_job(open.job.take()).await?, context.ranks.attend(loader));
    let listing = async {
        match open.manifest_digest.as_str() {
            "" => context.ranks.first_manifest(&spec, loader, &context.manifests, table, on_progress).await,
            digest => context.manifests.find(&spec.dataset, digest, table, on_progress).await,
        }
    };
    let (manifest, ()) = tokio::try_join!(listing, upload.serve(&mut requests, &replies, &mut early))?;
    let mut requests = stream::iter(early).map(Ok).chain(requests);
    let mut timeline = Timeline::new(Ordered::new(spec, manifest).await?, &open)?;
    replies.send(event(Reply::Opened(timeline.info()))).await?;

    let call = context.cluster.call();
    let (job, batches, rank) = (call.id, timeline.batches.clone(), RankStatus { loader, ..timeline.rank() });
    let name = format!("{:016x}", rank.job);
    tracing::info!(
        job = name,
        rank = rank.rank,
        dataset = rank.dataset,
        first_batch = batches.start,
        "opened a job"
    );
    let (decisions, mut decided) = mpsc::unbounded_channel();
    context.cluster.apply(Event::Opened { job, batches, rank, needs: timeline.needs(), decisions });
    loop {
        tokio::select! {
            // Decisions go first, so that a client that does not read them cannot pile up more.
            biased;
            Some(decision) = decided.recv() => {
                let reply = match decision {
                    Decision::Assign { batch, worker, followers, has_alternatives } => {
                        context.turn_to_assign().await;
                        let span = Span::start("assign", "");
                        span.set("job", name.clone());
                        let Some(assignment) = timeline.assignment(batch, &worker).await? else { continue };
                        let traceparent = span.traceparent();
                        Reply::Assignment(Assignment { followers, has_alternatives, traceparent, ..assignment })
                    }
                    Decision::Unplaced(unplaced) => Reply::Unplaced(unplaced),
                };
                replies.send(event(reply)).await?;
            }
            request = requests.try_next() => {
                let Some(request) = request? else { return Ok(()) };
                context.cluster.apply(match request.kind {
                    Some(Request::Credit(below)) => Event::Credit { job, below },
                    Some(Request::Fetched(Fetched { batch })) => {
                        timeline.fetched(batch);
                        Event::Fetched { job, batch }
                    }
                    Some(Request::Step(step)) => {
                        timeline.add_step(step)?;
                        continue;
                    }
                    Some(Request::Failed(failure)) => Event::Failed { job, failure },
                    Some(Request::Progress(progress)) => Event::Progress { job, progress },
                    Some(Request::Open(_) | Request::TablePart(_)) => {
                        return Err(Status::invalid_argument("the job is open already"));
                    }
                    None => continue,
                });
            }
        }
    }
}
