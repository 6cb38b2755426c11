//! Pipelines: the graph, the operator catalogue, validation and random draws. No GPU, no I/O.
//!
//! [`parse`] reads a stored [`Pipeline`], and [`Plan::new`] checks it. A plan tells clients which tensors to
//! expect. For the engine it makes each sample's random draws, which gives a [`Trace`] of what to do.

mod abilities;
mod args;
mod canvas;
mod draws;
mod error;
mod expression;
mod format;
mod functions;
mod geometry;
mod graph;
mod import;
mod json;
pub mod limits;
mod operator;
mod operators;
mod param;
mod plan;
mod reader;
mod shader;
mod table;
mod tensor;
mod trace;
mod types;
mod user_code;

pub use abilities::{KERNEL_ABI, Needs, abilities};
pub use draws::SampleKey;
pub use error::{PipelineError, Place};
pub use feedmill_proto::v1::{Output, Pipeline, Step, Value};
pub use format::{FORMAT_VERSION, parse, to_binary};
pub use functions::{FUNCTIONS, Function};
pub use geometry::{Action, Convention, Filter, Rect, Region, Sampling, Size};
pub use json::to_json;
pub use operator::Operator;
pub use operators::CATALOGUE;
pub use param::{Param, ParamDefault, ParamKind, WHEN};
pub use plan::{Content, ImageOutput, Plan, PlannedOutput, PlannedStep};
pub use reader::last_batch;
pub use shader::{Family, Field, LIBRARY, Routine};
pub use table::Table;
pub use tensor::{DType, Format, Layout};
pub use trace::{Call, Delivery, Node, NodeId, Op, Source, Trace, TracedOutput};
