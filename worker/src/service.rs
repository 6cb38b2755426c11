//! The way of one order: check, admit, read, run, send. A client that leaves cancels it at any point.

use std::sync::Arc;

use feedmill_dataset::Reader;
use feedmill_engine::{Delivery, Engine, EngineError};
use feedmill_pipeline::limits;
use feedmill_proto::{
    frames::Frames,
    v1::{PrepareResponse, WorkOrder, worker_server::Worker},
};
use tonic::{Request, Response, Status};

use crate::{admission::Admission, order::Order, programs::Programs};

pub(crate) struct Service {
    pub engine: Engine,
    pub programs: Programs,
    pub reader: Reader,
    pub admission: Arc<Admission>,
}

#[tonic::async_trait]
impl Worker for Service {
    /// The messages travel as [`Frames`], which spares the tensors a copy.
    type PrepareStream = tokio_stream::Empty<Result<PrepareResponse, Status>>;

    async fn prepare(&self, request: Request<WorkOrder>) -> Result<Response<Self::PrepareStream>, Status> {
        let frames = self.fill(request.into_inner()).await?;
        let mut response = Response::new(tokio_stream::empty());
        response.extensions_mut().insert(frames);
        Ok(response)
    }
}

impl Service {
    async fn fill(&self, order: WorkOrder) -> Result<Frames, Status> {
        let rows = order.rows.len() as u64;
        if !(1..=limits::BATCH_SIZE.into()).contains(&rows) {
            let message = format!("the order has {rows} rows; give 1 to {}", limits::BATCH_SIZE);
            return Err(Status::invalid_argument(message));
        }
        self.engine.check().map_err(engine_failure)?;
        let delivery = if order.compact { Delivery::Compact } else { Delivery::Declared };
        let compiled = self.programs.get(&order.pipeline, delivery).await?;
        Order::new(self, compiled, order)?.fill().await
    }
}

/// A failed device says nothing about the order. Anything else may follow it, so clients count those attempts.
pub(crate) fn engine_failure(error: EngineError) -> Status {
    match error {
        EngineError::Device(_) => Status::unavailable(error.to_string()),
        _ => Status::internal(error.to_string()),
    }
}
