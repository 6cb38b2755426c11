//! A web server on loopback that serves a folder, and misbehaves on request.

use std::{collections::VecDeque, fs, io, path::Path, sync::Arc};

use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    sync::Barrier,
};

#[derive(Clone)]
pub enum Fault {
    Status(u16),
    /// Never answers.
    Stall,
    /// Sends half of the body and then nothing.
    StallMidway,
    /// Sends half of the body and closes.
    Short,
    Redirect(String),
    /// Answers once this many requests wait.
    Together(Arc<Barrier>),
}

#[derive(Default)]
pub struct State {
    /// Each request takes one.
    pub faults: VecDeque<Fault>,
    pub requests: usize,
    pub ignore_ranges: bool,
    pub no_etags: bool,
}

/// Stops with the test's runtime.
pub struct Server {
    pub url: String,
    pub state: Arc<Mutex<State>>,
}

impl Server {
    pub async fn start(folder: &Path) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), state: Arc::default() };
        let (folder, state) = (Arc::<Path>::from(folder), server.state.clone());
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(answer(stream, folder.clone(), state.clone()));
            }
        });
        server
    }

    pub fn inject(&self, faults: impl IntoIterator<Item = Fault>) {
        self.state.lock().faults = faults.into_iter().collect();
    }

    /// The requests since the last call.
    pub fn take_requests(&self) -> usize {
        std::mem::take(&mut self.state.lock().requests)
    }
}

async fn answer(mut stream: TcpStream, folder: Arc<Path>, state: Arc<Mutex<State>>) -> io::Result<()> {
    let (mut lines, mut request) = (BufReader::new(&mut stream).lines(), Vec::new());
    while let Some(line) = lines.next_line().await?.filter(|line| !line.is_empty()) {
        request.push(line);
    }
    let Some(path) = request.first().and_then(|line| line.split(' ').nth(1)) else { return Ok(()) };
    let (fault, ranges, etags) = {
        let mut state = state.lock();
        state.requests += 1;
        (state.faults.pop_front(), !state.ignore_ranges, !state.no_etags)
    };
    let content = fs::read(folder.join(&*percent_decode_str(&path[1..]).decode_utf8_lossy()));
    let mut headers = "connection: close\r\nlast-modified: Fri, 01 Jan 2021 00:00:00 GMT\r\n".to_string();
    let (status, mut body) = match (&fault, &content) {
        (Some(Fault::Status(status)), _) => (*status, &[][..]),
        (Some(Fault::Redirect(target)), _) => {
            headers += &format!("location: {target}\r\n");
            (302, &[][..])
        }
        (_, Err(_)) => (404, &[][..]),
        (_, Ok(content)) => {
            if etags {
                headers += &format!("etag: \"{}\"\r\n", blake3::hash(content));
            }
            match request
                .iter()
                .find_map(|line| line.strip_prefix("range: bytes=")?.split_once('-'))
                .filter(|_| ranges)
            {
                Some((first, last)) => {
                    headers += &format!("content-range: bytes {first}-{last}/{}\r\n", content.len());
                    (206, &content[first.parse().unwrap()..=last.parse().unwrap()])
                }
                None => (200, &content[..]),
            }
        }
    };
    let head = format!("HTTP/1.1 {status} Status\r\n{headers}content-length: {}\r\n\r\n", body.len());
    match &fault {
        Some(Fault::Stall) => return until_closed(stream).await,
        Some(Fault::Together(barrier)) => _ = barrier.wait().await,
        Some(Fault::Short | Fault::StallMidway) => body = &body[..body.len() / 2],
        _ => {}
    }
    stream
        .write_all(&[head.as_bytes(), if request[0].starts_with("HEAD") { &[] } else { body }].concat())
        .await?;
    if let Some(Fault::StallMidway) = fault {
        return until_closed(stream).await;
    }
    Ok(())
}

async fn until_closed(mut stream: TcpStream) -> io::Result<()> {
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.map(drop)
}
