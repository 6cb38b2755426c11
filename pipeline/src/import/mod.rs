//! Lowers the pipelines that DALI and rocAL serialize to our steps, each with its own library's conventions.
//!
//! Whatever would change a result and is not supported is refused, and one error lists all of it.

mod builder;
mod dali;
mod geometry;
mod number;
mod rocal;
mod wire;

use prost::Message;

use crate::{Pipeline, PipelineError, Place, error::Problem, limits};

/// Why an operator cannot be lowered. It is empty if that was reported already, for one of its inputs.
#[derive(Debug)]
struct Refusal(String);

impl Refusal {
    fn within(self, argument: &str) -> Self {
        if self.0.is_empty() { self } else { Self(format!("in {argument}, {}", self.0)) }
    }
}

type Lowered<T> = Result<T, Refusal>;

fn refuse<T>(reason: impl Into<String>) -> Lowered<T> {
    Err(Refusal(reason.into()))
}

/// `None` if the bytes are of neither library.
pub(crate) fn recognized(bytes: &[u8]) -> Option<Result<Pipeline, PipelineError>> {
    // Both have the batch size where we have steps. Then DALI has its operators in field 5, and rocAL in field 7.
    let mut fields = wire::Fields(bytes).skip_while(|field| field.number == 1 && field.content.is_none());
    fields.next().filter(|field| field.number == 2 && field.content.is_none())?;
    match fields.find(|field| field.content.is_some())?.number {
        5 => Some(decode("DALI", bytes).and_then(|definition| dali::lower(&definition))),
        // rocAL's C getter puts a NUL after the bytes, which no message has where a field would start.
        7 => Some(
            decode("rocAL", bytes)
                .or_else(|error| bytes.strip_suffix(&[0]).map_or(Err(error), |rest| decode("rocAL", rest)))
                .and_then(|definition| rocal::lower(&definition)),
        ),
        _ => None,
    }
}

fn decode<M: Message + Default>(library: &str, bytes: &[u8]) -> Result<M, PipelineError> {
    let refuse = |cause: String, fix| Problem::new(cause, fix).at(Place::Pipeline);
    if wire::count_fields(bytes) > limits::IMPORTED_FIELDS {
        let cause = format!("this {library} pipeline has over {} fields", limits::IMPORTED_FIELDS);
        return Err(refuse(cause, "put long lists of files in a list file"));
    }
    M::decode(bytes).map_err(|error| {
        let cause =
            format!("the file starts like a {library} pipeline, but is cut short or damaged ({error})");
        refuse(cause, "serialize it again, and write it in binary mode")
    })
}
