//! Pipelines: the graph, the operator catalogue, validation and random draws. No GPU, no I/O.
//!
//! [`parse`] reads a stored [`Pipeline`], and [`Plan::new`] checks it. A plan tells clients which
//! tensors to expect, and tells the engine which [`Action`]s to apply to each sample.

mod args;
mod draws;
mod error;
mod expression;
mod format;
mod geometry;
mod graph;
mod json;
pub mod limits;
mod operator;
mod operators;
mod param;
mod plan;
mod table;
mod tensor;

pub use draws::SampleKey;
pub use error::{PipelineError, Place};
pub use expression::{FUNCTIONS, Function};
pub use feedmill_proto::v1::{Output, Pipeline, Step, Value};
pub use format::{FORMAT_VERSION, parse, to_binary};
pub use geometry::{Action, Filter, Rect, Size};
pub use json::to_json;
pub use operator::Operator;
pub use operators::CATALOGUE;
pub use param::{Param, ParamDefault, ParamKind};
pub use plan::{Content, ImageOutput, Plan, PlannedOutput};
pub use table::Table;
pub use tensor::{DType, Layout};
