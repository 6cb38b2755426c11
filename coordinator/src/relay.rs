//! One `Relay` call: our own client runs the job here, and its batches go out in chunks.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use feedmill_client::{Batch, Form, Loader, Options, Prefetch, Tensor, Wait};
use feedmill_proto::{
    transport::CHUNK_BYTES,
    v1::{BatchHeader, Chunk, DataType, RelayRequest, RelayResponse, TensorHeader, relay_response::Part},
};
use tonic::Status;

use crate::{Context, service::Replies};

/// One stream carries far less than a worker makes, so a short queue keeps it full.
const PREFETCH: Prefetch = Prefetch { samples: 1024, bytes: 512 << 20 };
const SECONDS_BETWEEN_NOTES: u64 = 5;

pub(crate) async fn run(
    context: Arc<Context>,
    request: RelayRequest,
    replies: Replies<RelayResponse>,
) -> Result<(), Status> {
    let mut job = request.job.unwrap_or_default();
    if !request.stored_pipeline.is_empty() {
        let pipeline = feedmill_pipeline::parse(&request.stored_pipeline);
        let pipeline = pipeline.map_err(|error| Status::invalid_argument(error.to_string()))?;
        if job.pipeline.replace(pipeline).is_some() {
            return Err(Status::invalid_argument("both job.pipeline and stored_pipeline are set; give one"));
        }
    }
    let start = request.start.unwrap_or_default();
    let options = Options {
        security: context.security.clone(),
        start,
        end_epoch: Some(start.epoch.saturating_add(request.epochs.max(1))),
        manifest_digest: Some(request.manifest_digest).filter(|digest| !digest.is_empty()),
        form: Form::Declared,
        prefetch: PREFETCH,
        on_wait: Some(Arc::new(note_waits(replies.clone()))),
        ..Options::new(context.own_address.clone())
    };

    let mut loader = Loader::open(job, options).await?;
    replies.send(response(Part::Info(loader.info().clone()))).await?;
    while !loader.is_finished() {
        if let Some(batch) = loader.next().await? {
            send_batch(batch, &replies).await?;
        }
    }
    Ok(())
}

fn note_waits(replies: Replies<RelayResponse>) -> impl Fn(&Wait, Duration) {
    let last_period = AtomicU64::new(0);
    move |wait, waited| {
        let period = waited.as_secs() / SECONDS_BETWEEN_NOTES;
        if last_period.swap(period, Ordering::Relaxed) < period {
            replies.offer(response(Part::Waiting(format!("waiting for {wait}"))));
        }
    }
}

async fn send_batch(batch: Batch, replies: &Replies<RelayResponse>) -> Result<(), Status> {
    let Batch { tensors, ids, valid, bad_samples, next, .. } = batch;
    let headers = tensors.iter().map(|tensor| TensorHeader {
        name: tensor.name().to_owned(),
        dtype: DataType::from(tensor.dtype()).into(),
        shape: tensor.shape().into_iter().map(|length| length as u64).collect(),
    });
    let header = BatchHeader { next: Some(next), ids, valid, tensors: headers.collect(), bad_samples };
    replies.send(response(Part::Batch(header))).await?;

    let mut unsent: usize = tensors.iter().map(|tensor| tensor.bytes().len()).sum();
    for tensor in tensors {
        let name = tensor.name().to_owned();
        let bytes = Bytes::from_owner(Owned(tensor));
        for offset in (0..bytes.len()).step_by(CHUNK_BYTES) {
            let data = bytes.slice(offset..bytes.len().min(offset + CHUNK_BYTES));
            unsent -= data.len();
            let chunk = Chunk { tensor: name.clone(), offset: offset as u64, data, ends_batch: unsent == 0 };
            replies.send(response(Part::Chunk(chunk))).await?;
        }
    }
    Ok(())
}

fn response(part: Part) -> RelayResponse {
    RelayResponse { part: Some(part) }
}

struct Owned(Tensor);

impl AsRef<[u8]> for Owned {
    fn as_ref(&self) -> &[u8] {
        self.0.bytes()
    }
}
