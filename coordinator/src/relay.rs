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
use feedmill_pipeline::Layout;
use feedmill_proto::{
    transport::CHUNK_BYTES,
    v1::{
        BatchHeader, Chunk, DataType, Pipeline, PixelTable, RelayRequest, RelayResponse, RowShapes,
        TensorHeader, relay_response::Part,
    },
};
use tonic::Status;

use crate::{
    Context,
    service::{Replies, stopping},
    timeline::blocking,
};

/// One stream carries far less than a worker makes, so a short queue keeps it full.
const PREFETCH: Prefetch = Prefetch { samples: 1024, batches: 256, bytes: 512 << 20 };
const SECONDS_BETWEEN_NOTES: u64 = 5;

pub(crate) async fn run(
    context: Arc<Context>,
    request: RelayRequest,
    replies: Replies<RelayResponse>,
) -> Result<(), Status> {
    let _relaying = admit(&context)?;
    let mut job = request.job.unwrap_or_default();
    job.pipeline = choose_pipeline(job.pipeline, request.stored_pipeline).await?;
    let start = request.start.unwrap_or_default();
    let options = Options {
        start,
        end_epoch: Some(start.epoch.saturating_add(request.epochs.max(1))),
        manifest_digest: Some(request.manifest_digest).filter(|digest| !digest.is_empty()),
        prefetch: PREFETCH,
        ..client_options(&context, &replies, request.compact)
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

/// Counts as one relay, and keeps a draining coordinator running, while it lives.
pub(crate) fn admit(context: &Context) -> Result<impl Send, Status> {
    if context.drain.is_cancelled() {
        return Err(stopping());
    }
    let full =
        |_| Status::resource_exhausted("the coordinator relays as many calls as its --max-relays allows");
    context.free_relays.try_acquire().map_err(full)
}

pub(crate) async fn choose_pipeline(
    given: Option<Pipeline>,
    stored: impl AsRef<[u8]> + Send + 'static,
) -> Result<Option<Pipeline>, Status> {
    if stored.as_ref().is_empty() {
        return Ok(given);
    }
    if given.is_some() {
        return Err(Status::invalid_argument("both pipeline and stored_pipeline are set; give one"));
    }
    blocking(move || feedmill_pipeline::parse(stored.as_ref()))
        .await?
        .map(Some)
        .map_err(|error| Status::invalid_argument(error.to_string()))
}

/// Those of a client that works for a plain one.
pub(crate) fn client_options(context: &Context, replies: &Replies<RelayResponse>, compact: bool) -> Options {
    Options {
        security: context.security.clone(),
        form: if compact { Form::Compact } else { Form::Declared },
        on_wait: Some(Arc::new(note_waits(replies.clone()))),
        ..Options::new(context.own.clone())
    }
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

pub(crate) async fn send_batch(batch: Batch, replies: &Replies<RelayResponse>) -> Result<(), Status> {
    let Batch { tensors, ids, valid, bad_samples, next, .. } = batch;
    let headers = tensors.iter().map(|tensor| TensorHeader {
        name: tensor.name().to_owned(),
        dtype: DataType::from(tensor.dtype()).into(),
        shape: tensor.shape().into_iter().map(|length| length as u64).collect(),
        rows: tensor.varies().then(|| row_shapes(tensor)),
        table: tensor.table().map(|(table, layout)| PixelTable {
            dtype: DataType::from(table.dtype()).into(),
            entries: Bytes::copy_from_slice(table.bytes()),
            channel_axis: if layout == Layout::Chw { -3 } else { -1 },
        }),
    });
    let header = BatchHeader { next: Some(next), ids, valid, tensors: headers.collect(), bad_samples };
    replies.send(response(Part::Batch(header))).await?;

    let last = tensors.len() - 1;
    for (index, tensor) in tensors.into_iter().enumerate() {
        let name = tensor.name().to_owned();
        let bytes = Bytes::from_owner(Owned(tensor));
        // An empty tensor has a chunk too, since it may be the one that ends the batch.
        for offset in (0..bytes.len().max(1)).step_by(CHUNK_BYTES) {
            let data = bytes.slice(offset..bytes.len().min(offset + CHUNK_BYTES));
            let ends_batch = index == last && offset + data.len() == bytes.len();
            let chunk = Chunk { tensor: name.clone(), offset: offset as u64, data, ends_batch };
            replies.send(response(Part::Chunk(chunk))).await?;
        }
    }
    Ok(())
}

fn row_shapes(tensor: &Tensor) -> RowShapes {
    let (mut rows, planned) = (RowShapes::default(), tensor.shape());
    for (row, shape) in (0..).zip(tensor.row_shapes()) {
        rows.missing.extend(shape.is_none().then_some(row));
        rows.lengths.extend(shape.unwrap_or(&planned[1..]).iter().map(|&length| length as u64));
    }
    rows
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
