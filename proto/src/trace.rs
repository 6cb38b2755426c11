//! The OpenTelemetry spans that follow a batch across processes. Without a tracer provider, they do nothing.

use std::{collections::HashMap, sync::LazyLock};

use opentelemetry::{
    Context, KeyValue, Value, global,
    propagation::TextMapPropagator,
    trace::{Status, TraceContextExt, Tracer},
};
use opentelemetry_sdk::propagation::TraceContextPropagator;

const HEADER: &str = "traceparent";
static PROPAGATOR: LazyLock<TraceContextPropagator> = LazyLock::new(TraceContextPropagator::new);

/// Ends when it is dropped.
pub struct Span(Context);

impl Span {
    /// `traceparent` is a W3C trace context, or empty to start a trace.
    pub fn start(name: &'static str, traceparent: &str) -> Self {
        let parent = match traceparent {
            "" => Context::new(),
            _ => PROPAGATOR.extract(&HashMap::from([(HEADER.to_owned(), traceparent.to_owned())])),
        };
        Self(parent.with_span(global::tracer("feedmill").start_with_context(name, &parent)))
    }

    pub fn set(&self, key: &'static str, value: impl Into<Value>) {
        self.0.span().set_attribute(KeyValue::new(key, value));
    }

    pub fn fail(&self, cause: String) {
        self.0.span().set_status(Status::error(cause));
    }

    /// What makes a span in another process a child of this one.
    pub fn traceparent(&self) -> String {
        let mut headers = HashMap::new();
        PROPAGATOR.inject_context(&self.0, &mut headers);
        headers.remove(HEADER).unwrap_or_default()
    }
}
