//! The one place where Rust's errors become the exceptions of `feedmill/_errors.py`.

use feedmill_client::{CheckpointError as Mismatch, Error, JobError as Refusal};
use feedmill_proto::printable;
use pyo3::{PyErr, exceptions::PyMemoryError, import_exception};

import_exception!(feedmill._errors, BadSampleError);
import_exception!(feedmill._errors, CheckpointError);
import_exception!(feedmill._errors, ClusterError);
import_exception!(feedmill._errors, FeedmillError);
import_exception!(feedmill._errors, JobError);
import_exception!(feedmill._errors, PipelineError);
import_exception!(feedmill._errors, WaitTimeout);

pub(crate) fn raise(error: impl Into<Error>) -> PyErr {
    let error = error.into();
    // Only that has a line for each file.
    let message =
        if matches!(error, Error::BadSamples(_)) { error.to_string() } else { printable::line(&error) };
    match error {
        Error::Job(Refusal::Pipeline(_)) => PipelineError::new_err(message),
        Error::Job(_) | Error::Refused { .. } => JobError::new_err(message),
        Error::Checkpoint(Mismatch::Pipeline) => {
            CheckpointError::new_err(format!("{message} (allow_pipeline_change=True)"))
        }
        Error::Checkpoint(_) => CheckpointError::new_err(message),
        Error::BadSamples(_) | Error::OverBudget { .. } | Error::NoSubstitute(_) => {
            BadSampleError::new_err(message.replace("--on-error skip", "on_error=\"skip\""))
        }
        Error::Allocation { .. } => PyMemoryError::new_err(message),
        Error::TimedOut { .. } => WaitTimeout::new_err(message),
        _ => ClusterError::new_err(message),
    }
}
