//! One `Transform` call: our own client has the caller's images prepared, and they go back as the relay's do.

use std::sync::Arc;

use feedmill_client::{Images, Transformer};
use feedmill_proto::v1::{Position, RelayResponse, TransformRequest};
use tokio::sync::mpsc;
use tonic::{Status, Streaming};

use crate::{
    Context,
    relay::{admit, choose_pipeline, client_options, send_batch},
    service::Replies,
};

pub(crate) async fn run(
    context: Arc<Context>,
    mut requests: Streaming<TransformRequest>,
    replies: Replies<RelayResponse>,
) -> Result<(), Status> {
    let _relaying = admit(&context)?;
    let Some(mut first) = requests.message().await? else { return Ok(()) };
    let pipeline = choose_pipeline(first.pipeline.take(), std::mem::take(&mut first.stored_pipeline)).await?;
    let pipeline =
        pipeline.ok_or_else(|| Status::invalid_argument("the first request has no pipeline; give one"))?;
    let options = client_options(&context, &replies, first.compact);
    let transformer = Transformer::new(&pipeline, first.seed.take(), options)?;

    // One batch is prepared while the one before is sent. Flow control holds further requests back.
    let (prepared, mut batches) = mpsc::channel(1);
    let prepare = async move {
        let (mut first, mut next) = (Some(first), Position::default());
        loop {
            let Ok(room) = prepared.reserve().await else { return Ok(()) };
            let request = if first.is_some() { first.take() } else { requests.message().await? };
            let Some(request) = request else { return Ok(()) };
            if request.pipeline.is_some() || !request.stored_pipeline.is_empty() || request.seed.is_some() {
                return Err(Status::invalid_argument(
                    "only a call's first request sets the pipeline and the seed",
                ));
            }
            next = request.start.unwrap_or(next);
            if !request.images.is_empty() {
                let images = Images { files: request.images, labels: request.labels, start: Some(next) };
                let batch = transformer.transform(images).await?;
                next = batch.next;
                room.send(batch);
            }
        }
    };
    let send = async move {
        while let Some(batch) = batches.recv().await {
            send_batch(batch, &replies).await?;
        }
        Ok(())
    };
    // The answers before a failure still arrive.
    let (prepared, sent) = tokio::join!(prepare, send);
    prepared.and(sent)
}
