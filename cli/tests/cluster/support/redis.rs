//! A real `redis-server` with a password and TLS, which coordinators reach through a link.

use std::{
    net::TcpListener,
    path::Path,
    process::{Child, Command, Stdio},
};

use redis::{FromRedisValue, RedisResult};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{Certificates, Link, Server, coordinator_command, own_address, until};

pub const REDIS_PASSWORD: &str = "only-for-this-redis";

pub struct Redis {
    pub link: Link,
    command: Command,
    process: Child,
    certificates: Certificates,
    /// Also holds the coordinators' state.
    folder: TempDir,
    /// The primary of a read-only server. It never answers.
    primary: TcpListener,
}

impl Redis {
    pub async fn start() -> Self {
        let (address, certificates) = (own_address(), Certificates::new("127.0.0.1"));
        let (folder, mut command) = (tempfile::tempdir().unwrap(), Command::new("redis-server"));
        command.args(["--port", "0", "--save", "", "--requirepass", REDIS_PASSWORD]);
        command.args(["--bind", &address.ip().to_string(), "--tls-port", &address.port().to_string()]);
        command.args(["--tls-auth-clients", "no", "--tls-cert-file"]).arg(&certificates.chain);
        command.arg("--tls-key-file").arg(&certificates.key).args(["--unixsocket", "socket"]);
        let process = command.current_dir(&folder).stdout(Stdio::null()).spawn().unwrap();
        let primary = TcpListener::bind("127.0.0.1:0").unwrap();
        let redis = Self { link: Link::to(address).await, command, process, certificates, folder, primary };
        redis.wait_until_up().await;
        redis
    }

    pub fn coordinator_command(&self, listen: &str) -> Command {
        let mut command = coordinator_command(listen, self.folder.path());
        command.env("FEEDMILL_REDIS", format!("rediss://:{REDIS_PASSWORD}@{}", self.link.address));
        command.env("FEEDMILL_REDIS_CA", &self.certificates.authority);
        command
    }

    pub fn coordinator(&self, listen: &str, root: &Path) -> Server {
        Server::start(&mut self.coordinator_command(listen), root)
    }

    pub fn query<T: FromRedisValue>(&self, words: &[&str]) -> RedisResult<T> {
        let url = format!("unix://{}/socket?pass={REDIS_PASSWORD}", self.folder.path().display());
        redis::cmd(words[0]).arg(&words[1..]).query(&mut redis::Client::open(url)?)
    }

    pub async fn restart_empty(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
        self.process = self.command.spawn().unwrap();
        self.wait_until_up().await;
    }

    pub fn set_frozen(&self, is_frozen: bool) {
        let signal = if is_frozen { Signal::STOP } else { Signal::CONT };
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    pub fn set_read_only(&self, is_read_only: bool) {
        let port = self.primary.local_addr().unwrap().port().to_string();
        let [host, port] = if is_read_only { ["127.0.0.1", &port] } else { ["no", "one"] };
        self.query::<()>(&["replicaof", host, port]).unwrap();
    }

    async fn wait_until_up(&self) {
        until("Redis starts", async || self.query::<()>(&["ping"]).is_ok()).await;
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
