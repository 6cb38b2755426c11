//! A server's end: the token that it demands.

use std::sync::Arc;

use rustix::process::geteuid;
use subtle::ConstantTimeEq;
use tonic::{Request, Status, metadata::AsciiMetadataValue, service::Interceptor};

use super::{HEADER, REFUSAL, SecurityError, bearer};
use crate::user_token;

/// Checks the token of each incoming call.
#[derive(Clone)]
pub(crate) enum Gate {
    Open,
    Token { bearer: AsciiMetadataValue, refusal: Arc<str> },
}

impl Gate {
    pub(super) fn of_user() -> Result<Self, SecurityError> {
        let path = user_token::path().ok_or(SecurityError::NoHome)?;
        let refusal = format!(
            "{REFUSAL}: it serves the user with id {}, and took its token from {} when it started; give that token \
             (--token-file), start a cluster of your own on another port, or have this one started with --no-token",
            geteuid().as_raw(),
            path.display(),
        );
        Ok(Self::Token { bearer: bearer(&user_token::read_or_make(&path)?)?, refusal: refusal.into() })
    }
}

impl Interceptor for Gate {
    fn call(&mut self, request: Request<()>) -> Result<Request<()>, Status> {
        let Self::Token { bearer, refusal } = self else { return Ok(request) };
        match request.metadata().get(HEADER) {
            Some(given) if given.as_bytes().ct_eq(bearer.as_bytes()).into() => Ok(request),
            _ => Err(Status::unauthenticated(&**refusal)),
        }
    }
}
