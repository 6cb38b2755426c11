//! Stored pipelines: telling the formats apart, and their version.

use prost::Message;

use crate::{Pipeline, PipelineError, Place, error::Problem, import, json, limits};

/// The newest version of the stored format that this release reads, and the one that it writes.
pub const FORMAT_VERSION: u32 = 1;

/// Reads a stored pipeline: Feedmill's JSON or binary protobuf, or one that DALI or rocAL serialized, as its content says.
///
/// [`crate::Plan::new`] checks its meaning.
pub fn parse(bytes: &[u8]) -> Result<Pipeline, PipelineError> {
    check_within(bytes.len(), limits::FILE_BYTES)?;
    if let Some(imported) = import::recognized(bytes) {
        return imported;
    }
    check_size(bytes.len())?;
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start();
    // A comment or a code fence before the JSON gets the error that names its line.
    if text.first().is_some_and(|first| b"{/#`".contains(first)) {
        return json::from_json(bytes);
    }
    let pipeline = Pipeline::decode(bytes).ok().filter(|pipeline| pipeline.version > 0).ok_or_else(|| {
        let cause = match text {
            [] => "the file is empty",
            _ => "the file is neither a JSON object in UTF-8 nor a binary Feedmill, DALI or rocAL pipeline",
        };
        Problem::new(cause, "start from examples/imagenet-train.json, and save it as UTF-8")
            .at(Place::Pipeline)
    })?;
    check_version(pipeline.version)?;
    Ok(pipeline)
}

/// Writes a pipeline as binary protobuf.
pub fn to_binary(pipeline: &Pipeline) -> Vec<u8> {
    pipeline.encode_to_vec()
}

pub(crate) fn check_size(bytes: usize) -> Result<(), PipelineError> {
    check_within(bytes, limits::PIPELINE_BYTES)
}

fn check_within(bytes: usize, limit: usize) -> Result<(), PipelineError> {
    if bytes <= limit {
        return Ok(());
    }
    let cause = format!("it has {bytes} bytes, and the limit is {limit}");
    Err(Problem::new(cause, "check that this is the pipeline and not a data file").at(Place::Pipeline))
}

pub(crate) fn check_version(version: u32) -> Result<(), PipelineError> {
    let problem = match version {
        0 => Problem::new("it has no version", format!("set \"version\" to {FORMAT_VERSION}")),
        1..=FORMAT_VERSION => return Ok(()),
        _ => Problem::new(
            format!("it has format version {version}, and this release reads up to {FORMAT_VERSION}"),
            "upgrade Feedmill",
        ),
    };
    Err(problem.at(Place::Pipeline))
}
