//! Whose port of this machine it is. Any user can listen on loopback, so an address alone does not say.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    net::{IpAddr, SocketAddr},
};

use rustix::process::geteuid;

/// Linux's lists of sockets. Each starts with those that listen.
const TABLES: [&str; 2] = ["/proc/net/tcp", "/proc/net/tcp6"];
/// The kernel walks its sockets only as far as they are read.
const READ_BYTES: usize = 256;
const LISTENING: &str = "0A";

/// Whether the system says that another user serves `server`. The address of a `caller` that is connected also finds
/// a server that has stopped listening since.
pub(crate) fn is_another_users(server: SocketAddr, caller: Option<SocketAddr>) -> bool {
    let tables = TABLES.into_iter().filter_map(|table| File::open(table).ok());
    let mut sockets = tables.flat_map(|table| {
        let lines = BufReader::with_capacity(READ_BYTES, table).lines().map_while(Result::ok);
        lines.filter_map(|line| Socket::parse(&line)).take_while(|each| each.listens || caller.is_some())
    });
    let found = sockets.find(|socket| socket.serves(canonical(server), caller.map(canonical)));
    found.is_some_and(|socket| socket.user != geteuid().as_raw())
}

struct Socket {
    local: SocketAddr,
    remote: SocketAddr,
    listens: bool,
    user: u32,
}

impl Socket {
    fn parse(line: &str) -> Option<Self> {
        let fields: Vec<_> = line.split_whitespace().collect();
        let &[_, local, remote, state, _, _, _, user, ..] = &fields[..] else { return None };
        let (local, remote) = (address(local)?, address(remote)?);
        Some(Self { local, remote, listens: state == LISTENING, user: user.parse().ok()? })
    }

    fn serves(&self, server: SocketAddr, caller: Option<SocketAddr>) -> bool {
        if !self.listens {
            return self.local == server && Some(self.remote) == caller;
        }
        // `[::]` takes IPv4 calls too, and `0.0.0.0` no others.
        let takes_any = self.local.ip().is_unspecified() && (self.local.is_ipv6() || server.is_ipv4());
        self.local == server || takes_any && self.local.port() == server.port()
    }
}

/// The host is written as 32-bit words in this machine's byte order.
fn address(text: &str) -> Option<SocketAddr> {
    let (host, port) = text.split_once(':')?;
    let word = |start| Some(u32::from_str_radix(host.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    let bytes = (0..host.len()).step_by(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    let ip = match <[u8; 4]>::try_from(&*bytes) {
        Ok(four) => IpAddr::from(four),
        Err(_) => <[u8; 16]>::try_from(bytes).ok()?.into(),
    };
    Some(canonical(SocketAddr::new(ip, u16::from_str_radix(port, 16).ok()?)))
}

fn canonical(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

#[cfg(all(test, target_endian = "little"))]
mod tests {
    use super::*;

    #[test]
    fn a_socket_serves_the_addresses_that_reach_it() {
        let serves = |local: &str, remote: &str, state: &str, server: &str| {
            let line =
                format!("7: {local} {remote} {state} 00000000:00000000 00:00000000 00000000  1000 0 9");
            let socket = Socket::parse(&line).unwrap();
            assert_eq!(socket.user, 1000);
            socket.serves(server.parse().unwrap(), "127.0.0.1:40000".parse().ok())
        };
        let reached = |local: &str| {
            let servers = ["127.0.0.1:7700", "127.0.0.2:7700", "[::1]:7700", "127.0.0.1:7701"];
            servers.map(|server| serves(local, "00000000:0000", LISTENING, server))
        };
        assert_eq!(reached("0100007F:1E14"), [true, false, false, false]);
        assert_eq!(reached("0000000000000000FFFF00000100007F:1E14"), [true, false, false, false]);
        assert_eq!(reached("00000000:1E14"), [true, true, false, false]);
        assert_eq!(reached("00000000000000000000000001000000:1E14"), [false, false, true, false]);
        assert_eq!(reached("00000000000000000000000000000000:1E14"), [true, true, true, false]);
        assert!(serves("0100007F:1E14", "0100007F:9C40", "01", "127.0.0.1:7700"));
        assert!(!serves("0100007F:1E14", "0100007F:9C41", "01", "127.0.0.1:7700"));
    }
}
