//! A caller's end: the token that it shows, and to whom.

use std::{io, sync::Arc};

use parking_lot::Mutex;
use tokio::net::TcpStream;
use tonic::{Request, Status, metadata::AsciiMetadataValue, service::Interceptor};

use super::{HEADER, bearer};
use crate::{port_owner::is_another_users, user_token};

/// Adds the token to each outgoing call.
#[derive(Clone)]
pub struct Pass(pub(super) Proof);

#[derive(Clone)]
pub(super) enum Proof {
    Given(Option<AsciiMetadataValue>),
    /// The user's token, as it was at the last connection.
    Users(Arc<Mutex<Option<AsciiMetadataValue>>>),
    Unsafe(Status),
}

impl Pass {
    /// Calls get their token before their connection is made, and a server may have started in between. If this
    /// fails, they are not sent, and are tried again as after any broken connection.
    pub(crate) fn check_connection(&self, stream: &TcpStream) -> io::Result<()> {
        let Proof::Users(known) = &self.0 else { return Ok(()) };
        let server = stream.peer_addr()?;
        if !server.ip().to_canonical().is_loopback() || is_another_users(server, Some(stream.local_addr()?)) {
            return Err(io::Error::other(format!("{server} is not a server of this user")));
        }
        let latest = users_bearer();
        match std::mem::replace(&mut *known.lock(), latest.clone()) == latest {
            true => Ok(()),
            false => Err(io::Error::other("this user's token has just been made")),
        }
    }
}

impl Interceptor for Pass {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let bearer = match &self.0 {
            Proof::Given(bearer) => bearer.clone(),
            Proof::Users(bearer) => bearer.lock().clone(),
            Proof::Unsafe(status) => return Err(status.clone()),
        };
        if let Some(bearer) = bearer {
            request.metadata_mut().insert(HEADER, bearer);
        }
        Ok(request)
    }
}

pub(super) fn users_bearer() -> Option<AsciiMetadataValue> {
    bearer(&user_token::read()?).ok()
}
