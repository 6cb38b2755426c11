//! Why a client gave up, and which failures are worth another try.

use std::{io, sync::Arc, time::Duration};

use feedmill_proto::{
    transport::{broke_midway, describe, is_broken_link, is_tls_refusal},
    v1::BadSample,
};
use tonic::{Code, Status};

use crate::{CheckpointError, JobError, Wait};

/// How often a batch may fail, as with an unreadable file, once no worker is left that has not tried it.
const ATTEMPTS: u32 = 4;
/// After so many workers died while they held a batch, the next tries its samples in a process of its own.
const SUSPECT_DEATHS: u32 = 2;
const MOST_DEATHS: u32 = 8;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Job(#[from] JobError),
    #[error(transparent)]
    Checkpoint(#[from] CheckpointError),
    /// The coordinator will not run the job, and says why.
    #[error("{message}")]
    Refused { code: Code, message: String },
    /// A worker refused a batch, or workers failed at it again and again.
    #[error("worker {worker}: {message}")]
    Worker { worker: String, code: Code, message: String },
    #[error("{}; repair or remove such files, or skip them (--on-error skip)", list(.0))]
    BadSamples(Vec<BadSample>),
    #[error(
        "more than {budget} files are bad, the latest being {}: {}; repair them, or raise the error budget",
        latest.name, latest.cause
    )]
    OverBudget { budget: u64, latest: BadSample },
    #[error("{}: {}, and every substitute that was tried is bad too; check the dataset", .0.name, .0.cause)]
    NoSubstitute(BadSample),
    #[error("cannot allocate {bytes} bytes for a batch: {cause}; lower the batch size or the prefetch")]
    Allocation { bytes: usize, cause: Arc<io::Error> },
    #[error("gave up after {:.0?} of waiting for {wait}", waited)]
    TimedOut { waited: Duration, wait: Box<Wait> },
    #[error("the loader's background task has stopped, as it does when its runtime shuts down")]
    Stopped,
}

impl Error {
    pub(crate) fn refused(status: &Status) -> Self {
        Self::Refused { code: status.code(), message: describe(status) }
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let code = match &error {
            Error::Job(_) => Code::InvalidArgument,
            Error::Checkpoint(_) => Code::FailedPrecondition,
            Error::Refused { code, .. } | Error::Worker { code, .. } => *code,
            Error::BadSamples(_) | Error::OverBudget { .. } | Error::NoSubstitute(_) => Code::DataLoss,
            Error::Allocation { .. } => Code::ResourceExhausted,
            Error::TimedOut { .. } | Error::Stopped => Code::Unavailable,
        };
        Self::new(code, error.to_string())
    }
}

fn list(samples: &[BadSample]) -> String {
    // A status message travels in a header, which gRPC clients limit to 8 KiB.
    const NAMED: usize = 8;
    let mut lines: Vec<_> =
        samples.iter().take(NAMED).map(|bad| format!("{}: {}", bad.name, bad.cause)).collect();
    if samples.len() > NAMED {
        lines.push(format!("and {} more in this batch", samples.len() - NAMED));
    }
    lines.join("\n")
}

/// The failures of one batch on workers.
#[derive(Default)]
pub(crate) struct Attempts {
    failures: u32,
    /// Of the worker, its device or the connection to it.
    deaths: u32,
}

impl Attempts {
    /// Counts one more, and fails if the batch is not to be tried again. If this worker cannot prepare the batch,
    /// it says why.
    pub fn count(
        &mut self,
        worker: &str,
        status: &Status,
        has_alternatives: bool,
    ) -> Result<Option<String>, Error> {
        let message = describe(status);
        let failed = |message| {
            // To the caller, a batch that no worker has room for is a bad option.
            let code = if status.code() == Code::OutOfRange { Code::InvalidArgument } else { status.code() };
            Err(Error::Worker { worker: worker.to_owned(), code, message })
        };
        if broke_midway(status) || status.code() == Code::DataLoss {
            self.deaths += 1;
            return match self.deaths {
                ..MOST_DEATHS => Ok(None),
                _ => failed(format!(
                    "workers were lost {MOST_DEATHS} times while they held one batch, last with: {message}"
                )),
            };
        }
        if is_passing(status) {
            return Ok(None);
        }
        self.failures += u32::from(!has_alternatives);
        let is_final = match status.code() {
            // The batch itself is at fault, and may harm each worker that tries it.
            Code::InvalidArgument | Code::FailedPrecondition => true,
            _ => !has_alternatives && (is_refusal(status) || self.failures >= ATTEMPTS),
        };
        if is_final { failed(message) } else { Ok(Some(message)) }
    }

    /// A coordinator may learn of a death first, and assign the batch again while it `is_still_held`.
    pub fn is_suspect(&self, is_still_held: bool) -> bool {
        self.deaths + u32::from(is_still_held) >= SUSPECT_DEATHS
    }
}

/// Whether the server found fault with the request itself, or TLS fails, so that asking again is
/// pointless.
pub(crate) fn is_refusal(status: &Status) -> bool {
    use Code::*;
    let code = status.code();
    is_tls_refusal(status)
        || !is_broken_link(status)
            && matches!(
                code,
                InvalidArgument
                    | NotFound
                    | PermissionDenied
                    | FailedPrecondition
                    | OutOfRange
                    | Unimplemented
                    | Unauthenticated
            )
}

/// Whether the failure says nothing about the batch: the worker is gone, cut off or busy.
fn is_passing(status: &Status) -> bool {
    !is_tls_refusal(status)
        && (is_broken_link(status) || matches!(status.code(), Code::Unavailable | Code::ResourceExhausted))
}
