//! The connection that a call came on: whether its other end still reads, and a way to close it.
//!
//! HTTP/2 keeps the data of an answer that is not being read, and only closing the connection makes it let go.

use std::{
    io,
    net::SocketAddr,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    task::{Context, Poll, ready},
};

use futures::task::AtomicWaker;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};
use tonic::{
    Request,
    transport::server::{Connected, TlsConnectInfo},
};

/// Clones stand for the same connection.
#[derive(Clone, Default)]
pub struct Caller(Arc<Line>);

#[derive(Default)]
struct Line {
    address: Option<SocketAddr>,
    sent_bytes: AtomicU64,
    is_hung_up: AtomicBool,
    /// Of the task that serves the connection.
    waker: AtomicWaker,
}

impl Caller {
    pub fn of<T>(request: &Request<T>) -> Self {
        let extensions = request.extensions();
        let secured = || extensions.get().map(TlsConnectInfo::<Self>::get_ref);
        extensions.get().or_else(secured).cloned().unwrap_or_default()
    }

    pub fn address(&self) -> Option<SocketAddr> {
        self.0.address
    }

    /// It stops growing soon after the other end stops reading.
    pub fn sent_bytes(&self) -> u64 {
        self.0.sent_bytes.load(SeqCst)
    }

    /// Ends all calls on the connection.
    pub fn hang_up(&self) {
        self.0.is_hung_up.store(true, SeqCst);
        self.0.waker.wake();
    }

    pub fn is_hung_up(&self) -> bool {
        self.0.is_hung_up.load(SeqCst)
    }
}

/// A server's end of a connection.
pub(crate) struct Accepted {
    stream: TcpStream,
    caller: Caller,
}

impl Accepted {
    pub fn new(stream: TcpStream) -> Self {
        let line = Line { address: stream.peer_addr().ok(), ..Line::default() };
        Self { stream, caller: Caller(line.into()) }
    }

    fn unless_hung_up(&mut self, context: &Context) -> io::Result<Pin<&mut TcpStream>> {
        self.caller.0.waker.register(context.waker());
        match self.caller.is_hung_up() {
            true => Err(io::ErrorKind::ConnectionAborted.into()),
            false => Ok(Pin::new(&mut self.stream)),
        }
    }
}

impl Connected for Accepted {
    type ConnectInfo = Caller;

    fn connect_info(&self) -> Caller {
        self.caller.clone()
    }
}

impl AsyncRead for Accepted {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        self.unless_hung_up(context)?.poll_read(context, buffer)
    }
}

impl AsyncWrite for Accepted {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[io::IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[io::IoSlice],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(self.unless_hung_up(context)?.poll_write_vectored(context, slices))?;
        self.caller.0.sent_bytes.fetch_add(written as u64, SeqCst);
        Poll::Ready(Ok(written))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
