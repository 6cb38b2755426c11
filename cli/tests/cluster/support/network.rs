//! Loopback addresses, and links that can be cut.

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::{
        Arc,
        atomic::{AtomicU8, Ordering},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};

/// A free port on a host of its own, so that no other test takes it while its server restarts.
pub fn own_address() -> SocketAddr {
    static HOSTS: AtomicU8 = AtomicU8::new(1);
    let host = Ipv4Addr::new(127, 1, std::process::id() as u8, HOSTS.fetch_add(1, Ordering::Relaxed));
    std::net::TcpListener::bind((host, 0)).unwrap().local_addr().unwrap()
}

/// Forwards each connection to the first of its servers that accepts, as a load balancer does.
pub struct Link {
    pub address: SocketAddr,
    servers: Arc<Mutex<Vec<String>>>,
    /// Connections that were opened before this time are cut.
    cut_until: watch::Sender<Option<Instant>>,
    _forwarding: JoinSet<()>,
}

impl Link {
    pub async fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, servers) = (listener.local_addr().unwrap(), Arc::<Mutex<Vec<String>>>::default());
        let ((cut_until, cut), known, mut _forwarding) =
            (watch::channel(None), servers.clone(), JoinSet::new());
        _forwarding.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let servers = known.lock().clone();
                tokio::spawn(carry(client, servers, cut.clone()));
            }
        });
        Self { address, servers, cut_until, _forwarding }
    }

    pub async fn to(server: impl ToString) -> Self {
        let link = Self::new().await;
        link.add(server);
        link
    }

    pub fn add(&self, server: impl ToString) {
        self.servers.lock().push(server.to_string());
    }

    /// From now on nothing passes, and neither end is told.
    pub fn cut(&self) {
        self.cut_until.send_replace(Some(Instant::now() + Duration::from_secs(86_400)));
    }

    /// Like [`Self::cut`], but new connections pass.
    pub fn cut_open_connections(&self) {
        self.cut_until.send_replace(Some(Instant::now()));
    }

    /// Closes the connections that were cut, and lets new ones pass.
    pub fn mend(&self) {
        self.cut_until.send_replace(None);
    }
}

async fn carry(mut client: TcpStream, servers: Vec<String>, mut cut: watch::Receiver<Option<Instant>>) {
    let opened = Some(Instant::now());
    for server in servers {
        let Ok(mut server) = TcpStream::connect(server).await else { continue };
        [&client, &server].iter().for_each(|stream| drop(stream.set_nodelay(true)));
        tokio::select! {
            biased;
            _ = cut.wait_for(|&until| opened < until) => {}
            _ = copy_bidirectional(&mut client, &mut server) => return,
        }
        let _ = cut.wait_for(Option::is_none).await;
        return;
    }
}
