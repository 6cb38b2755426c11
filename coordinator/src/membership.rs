//! One `Register` call: a worker's heartbeats.

use std::{net::SocketAddr, sync::Arc};

use feedmill_proto::{
    Caller,
    transport::{Address, AddressError},
    v1::{Heartbeat, Registered},
};
use tonic::{Request, Status, Streaming};

use crate::{Context, service::Replies, state::Event};

pub(crate) async fn run(
    context: Arc<Context>,
    request: Request<Streaming<Heartbeat>>,
    replies: Replies<Registered>,
) -> Result<(), Status> {
    let peer = Caller::of(&request).address();
    let mut heartbeats = request.into_inner();
    let Some(mut heartbeat) = heartbeats.message().await? else { return Ok(()) };
    let address =
        resolve(&heartbeat.address, peer).map_err(|error| Status::invalid_argument(error.to_string()))?;
    replies.send(Registered { address: address.to_string() }).await?;

    let call = context.cluster.call();
    loop {
        context
            .cluster
            .apply(Event::Heartbeat(call.id, Heartbeat { address: address.to_string(), ..heartbeat }));
        let Some(next) = heartbeats.message().await? else { return Ok(()) };
        heartbeat = next;
    }
}

/// A worker that listens on every interface is reached where its call comes from.
fn resolve(advertised: &str, peer: Option<SocketAddr>) -> Result<Address, AddressError> {
    match (advertised.parse::<SocketAddr>(), peer) {
        (Ok(socket), Some(peer)) if socket.ip().is_unspecified() => {
            Ok(SocketAddr::new(peer.ip().to_canonical(), socket.port()).into())
        }
        _ => advertised.parse(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_unspecified_host_is_replaced_by_the_callers() {
        let resolved = |advertised| resolve(advertised, "192.0.2.7:40000".parse().ok()).unwrap().to_string();
        assert_eq!(resolved("0.0.0.0:7701"), "192.0.2.7:7701");
        assert_eq!(resolved("[::]:7701"), "192.0.2.7:7701");
        assert_eq!(resolved("gpu-3.example:7701"), "gpu-3.example:7701");
    }
}
