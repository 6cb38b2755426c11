//! Opens TCP connections that take turns with their readers.
//!
//! Left alone, HTTP/2 drains megabytes from a socket before anybody copies them out, and by then they have left the
//! core's cache.

use std::{
    io,
    net::SocketAddr,
    os::fd::AsFd,
    pin::{Pin, pin},
    task::{Context, Poll, ready},
};

use hyper_util::{client::legacy::connect::HttpConnector, rt::TokioIo};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};
use tower::{BoxError, Service, ServiceExt};

use crate::security::Pass;

const TURN_BYTES: usize = 256 << 10;

/// Connections for calls that carry `pass`.
pub(crate) fn connector(
    pass: Pass,
) -> impl Service<http::Uri, Response = TokioIo<Socket>, Error = BoxError, Future: Send> {
    let mut tcp = HttpConnector::new();
    tcp.set_nodelay(true);
    // tonic adds TLS on top.
    tcp.enforce_http(false);
    tcp.map_result(move |stream: Result<TokioIo<TcpStream>, _>| {
        let stream = stream?.into_inner();
        pass.check_connection(&stream)?;
        stop_pacing_on_loopback(&stream, stream.peer_addr());
        Ok::<_, BoxError>(TokioIo::new(Socket { stream, read_this_turn: 0 }))
    })
}

/// Loopback has no congestion, and where BBR is the default its pacing only costs time. If the system refuses, the
/// socket still works.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub(crate) fn stop_pacing_on_loopback(socket: &impl AsFd, address: io::Result<SocketAddr>) {
    #[cfg(target_os = "linux")]
    if address.is_ok_and(|address| address.ip().is_loopback()) {
        let _ = socket2::SockRef::from(socket).set_tcp_congestion(b"reno");
    }
}

pub(crate) struct Socket {
    stream: TcpStream,
    read_this_turn: usize,
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        if self.read_this_turn >= TURN_BYTES {
            self.read_this_turn = 0;
            // Its first poll has the task woken once the others have run.
            ready!(pin!(tokio::task::yield_now()).poll(context));
        }
        let before = buffer.filled().len();
        let read = Pin::new(&mut self.stream).poll_read(context, buffer);
        self.read_this_turn =
            if read.is_ready() { self.read_this_turn + buffer.filled().len() - before } else { 0 };
        read
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[io::IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
