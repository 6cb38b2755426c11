//! Connections and servers, tuned for tensors, with health and reflection on every server.

use std::{
    error::Error,
    fmt, io, iter,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    str::FromStr,
    time::Duration,
};

use futures::TryStreamExt;
use tokio::net::TcpListener;
use tonic::{
    ConnectError, Status,
    service::{InterceptorLayer, Routes, interceptor::InterceptedService},
    transport::{Channel, server::TcpIncoming},
};

use crate::{
    caller::Accepted,
    connector::{connector, stop_pacing_on_loopback},
    monitor::Monitor,
    printable,
    security::{Pass, Security, SecurityError},
    v1::coordinator_client::CoordinatorClient,
};

/// The most tensor data in one message: well within the 4 MiB that gRPC clients take by default.
pub const CHUNK_BYTES: usize = 1 << 20;
/// The largest job that a coordinator reads. It has room for a weight per row of a very large dataset.
pub const JOB_BYTES: usize = 256 << 20;
/// The largest work order that a worker reads.
pub const ORDER_BYTES: usize = 128 << 20;
/// The most that a client sends of images at once. It leaves room for the rest of their order.
pub const SENT_BYTES: usize = ORDER_BYTES - (8 << 20);
pub const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);

// With HTTP/2's default frames and windows, loopback carries half as much.
const FRAME_BYTES: u32 = 1 << 20;
const STREAM_WINDOW: u32 = 16 << 20;
const CONNECTION_WINDOW: u32 = 32 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
// Pings find a peer that froze or was cut off, which frees what its calls hold.
const PING_INTERVAL: Duration = Duration::from_secs(10);
const PING_TIMEOUT: Duration = Duration::from_secs(20);
/// No tensors travel ahead of a ping to a coordinator, and another one can take over at once.
const COORDINATOR_PING_INTERVAL: Duration = Duration::from_secs(1);
const COORDINATOR_PING_TIMEOUT: Duration = Duration::from_secs(3);
/// A client that seeks cancels all its orders at once, which must not look like a flood.
const CANCELLED_STREAMS: usize = 8192;

const NO_TLS: &str = "the server does not use TLS, and this end does";

/// One HTTP/2 connection. It connects at its first call, and again after a failure.
pub type Connection = InterceptedService<Channel, Pass>;

/// Where a server is: `HOST:PORT`, `http://HOST:PORT` or `https://HOST:PORT`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Address(http::Uri);

#[derive(Debug, Clone, thiserror::Error)]
#[error("{0:?} is not a server's address; write HOST:PORT or http://HOST:PORT")]
pub struct AddressError(String);

impl FromStr for Address {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        let url = if text.contains("://") { text.to_owned() } else { format!("http://{text}") };
        let usable = |uri: &http::Uri| {
            matches!(uri.scheme_str(), Some("http" | "https"))
                && uri.path() == "/"
                && uri.host().is_some_and(|host| !host.is_empty())
        };
        url.parse().ok().filter(usable).map(Self).ok_or_else(|| AddressError(text.to_owned()))
    }
}

impl From<SocketAddr> for Address {
    fn from(socket: SocketAddr) -> Self {
        SocketAddr::new(socket.ip(), socket.port()).to_string().parse().expect("it is HOST:PORT")
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.authority().map_or("", http::uri::Authority::as_str))
    }
}

impl Address {
    pub fn is_https(&self) -> bool {
        self.0.scheme_str() == Some("https")
    }

    /// The sockets on loopback that this stands for. Another host has none.
    pub(crate) fn on_loopback(&self) -> Vec<SocketAddr> {
        let hosts = match self.0.host().unwrap_or_default().trim_matches(['[', ']']) {
            "localhost" => vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
            host => Vec::from_iter(host.parse().ok().filter(|ip: &IpAddr| ip.to_canonical().is_loopback())),
        };
        let port = self.0.port_u16().unwrap_or(if self.is_https() { 443 } else { 80 });
        hosts.into_iter().map(|host| SocketAddr::new(host, port)).collect()
    }

    /// Needs a Tokio runtime.
    pub fn connect(&self, security: &Security) -> Connection {
        self.connect_with_pings(security, PING_INTERVAL, PING_TIMEOUT)
    }

    fn connect_with_pings(&self, security: &Security, interval: Duration, timeout: Duration) -> Connection {
        let (endpoint, pass) = security.reach(self);
        let channel = endpoint
            .connect_timeout(CONNECT_TIMEOUT)
            .max_frame_size(FRAME_BYTES)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .http2_keep_alive_interval(interval)
            .keep_alive_timeout(timeout)
            .http2_max_concurrent_reset_streams(CANCELLED_STREAMS)
            .connect_with_connector_lazy(connector(pass.clone()));
        InterceptedService::new(channel, pass)
    }

    /// Connects to the coordinator at this address.
    pub fn coordinator(&self, security: &Security) -> CoordinatorClient<Connection> {
        let connection =
            self.connect_with_pings(security, COORDINATOR_PING_INTERVAL, COORDINATOR_PING_TIMEOUT);
        CoordinatorClient::new(connection).max_decoding_message_size(JOB_BYTES)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("cannot listen on {address}: {cause}; choose another address")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error(transparent)]
    Security(#[from] SecurityError),
    #[error("cannot make a token: {0}")]
    Token(io::Error),
    #[error("the server stopped: {}", root_cause(.0))]
    Stopped(tonic::transport::Error),
}

/// A bound port that is not served yet.
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
}

impl Listener {
    pub async fn bind(address: SocketAddr) -> Result<Self, ServeError> {
        let failed = |cause| ServeError::Listen { address, cause };
        let socket = TcpListener::bind(address).await.map_err(failed)?;
        // Connections inherit this.
        stop_pacing_on_loopback(&socket, socket.local_addr());
        Ok(Self { address: socket.local_addr().map_err(failed)?, socket })
    }

    /// With the port that the system chose, if 0 was asked for.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub(crate) fn incoming(self) -> TcpIncoming {
        TcpIncoming::from(self.socket).with_nodelay(Some(true))
    }

    /// Serves `routes`, health and reflection. When the future is dropped, the port closes, and each
    /// connection closes after its open calls.
    pub async fn serve(
        self,
        routes: Routes,
        monitor: &Monitor,
        security: Security,
    ) -> Result<(), ServeError> {
        let (server, gate) = (security.server()?, security.gate(self.address)?);
        const BUILT_IN: &str = "the descriptors were made by the build";
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(crate::DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let routes = routes
            .add_service(monitor.health())
            .add_service(reflection().build_v1().expect(BUILT_IN))
            .add_service(reflection().build_v1alpha().expect(BUILT_IN));
        server
            .max_frame_size(FRAME_BYTES)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .http2_keepalive_interval(Some(PING_INTERVAL))
            .http2_keepalive_timeout(Some(PING_TIMEOUT))
            .http2_max_pending_accept_reset_streams(Some(CANCELLED_STREAMS))
            .layer(InterceptorLayer::new(gate))
            .add_routes(routes)
            .serve_with_incoming_shutdown(self.incoming().map_ok(Accepted::new), std::future::pending())
            .await
            .map_err(ServeError::Stopped)
    }
}

/// Whether the connection failed, as opposed to the server having answered with this status.
pub fn is_broken_link(status: &Status) -> bool {
    status.source().is_some()
}

/// Whether a call that may have reached the server lost its connection, as when the server dies.
pub fn broke_midway(status: &Status) -> bool {
    let mut causes = iter::successors(status.source(), |&error| error.source());
    is_broken_link(status) && !is_tls_refusal(status) && !causes.any(|error| error.is::<ConnectError>())
}

/// Whether one end refused the other's certificate, or the server has no TLS. HTTP/2 keeps only the words of
/// rustls's errors.
pub fn is_tls_refusal(status: &Status) -> bool {
    let is_named = |words| describe(status).starts_with(words);
    is_broken_link(status)
        && ["invalid peer certificate", "received fatal alert", NO_TLS].into_iter().any(is_named)
}

/// A status in words: the server's own, or for a broken link the system's.
pub fn describe(status: &Status) -> String {
    match status.source().map(root_cause) {
        None => printable::line(status.message()),
        Some(cause) if cause == "received corrupt message of type InvalidContentType" => NO_TLS.to_owned(),
        Some(cause) => cause,
    }
}

/// Like [`describe`], for a server that has never answered. One that wants TLS just closes the connection.
pub fn describe_first_call(status: &Status, security: &Security) -> String {
    let may_want_tls = !security.has_tls() && broke_midway(status);
    describe(status) + if may_want_tls { "; if it uses TLS, give --tls or --tls-ca" } else { "" }
}

pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_with_or_without_a_scheme() {
        for text in ["feed.example:7700", "http://feed.example:7700", "http://feed.example:7700/"] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), "feed.example:7700");
        }
        for text in ["", ":7700", "a b", "ftp://feed.example", "feed.example:7700/jobs"] {
            assert!(text.parse::<Address>().is_err(), "{text:?}");
        }
    }
}
