//! Who may call a server, how a caller proves it, and what may travel in clear text.

mod gate;
mod pass;

use std::{
    fmt, fs, io,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tonic::{
    Status,
    metadata::AsciiMetadataValue,
    transport::{Certificate, ClientTlsConfig, Endpoint, Identity, Server, ServerTlsConfig},
};

pub use self::pass::Pass;
use self::{
    gate::Gate,
    pass::{Proof, users_bearer},
};
use crate::{
    port_owner::is_another_users,
    transport::{Address, root_cause},
    user_token,
};

const HEADER: &str = "authorization";
pub(crate) const TOKEN_LENGTHS: std::ops::RangeInclusive<usize> = 16..=4096;
const REFUSAL: &str = "this server needs a token, and the call has none or another";
const ELSEWHERE: &str = "set XDG_CONFIG_HOME to a folder of your own, or give --token-file";
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// What the servers and clients of one cluster share.
///
/// The default suits one user's cluster on loopback: no TLS, and the [user's own token](user_token).
#[derive(Clone, Default)]
pub struct Security {
    bearer: Option<AsciiMetadataValue>,
    tls: Option<Arc<Tls>>,
    trusted_network: bool,
    admits_all: bool,
}

/// PEM files.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct TlsFiles {
    /// Who signs the servers' certificates. Without it, the system's authorities count.
    pub authority: Option<PathBuf>,
    /// This process's certificate chain and key. A server needs them, and so does a client of mutual TLS.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// Makes a server demand certificates that this authority has signed.
    pub client_authority: Option<PathBuf>,
    /// The name that every server's certificate must have, instead of the host that is called.
    pub server_name: Option<String>,
}

struct Tls {
    client: ClientTlsConfig,
    server: Option<ServerTlsConfig>,
    is_mutual: bool,
}

/// No message holds a secret.
#[derive(Debug, thiserror::Error)]
pub enum SecurityError {
    #[error(
        "a token has {} to {} visible ASCII characters and no spaces; make one with `openssl rand -hex 32`",
        TOKEN_LENGTHS.start(),
        TOKEN_LENGTHS.end()
    )]
    Token,
    #[error("there is no home folder to keep this user's token in; {ELSEWHERE}")]
    NoHome,
    #[error("cannot keep this user's token in {0}: {1}; {ELSEWHERE}")]
    KeepToken(PathBuf, io::Error),
    #[error("{0} {1}; remove it, so that a server makes a new token there, or {ELSEWHERE}")]
    UnfitToken(PathBuf, &'static str),
    #[error("--no-token admits every caller, but a token is given too; leave one of them out")]
    TokenAndNone,
    #[error("cannot read {0}: {1}")]
    Read(PathBuf, io::Error),
    #[error("{0} holds no certificate; give a PEM file")]
    NoCertificate(PathBuf),
    #[error("cannot use the TLS certificate, key or name: {0}")]
    Tls(String),
    #[error("a server that uses TLS needs a certificate; give --tls-cert and --tls-key")]
    NoIdentity,
    #[error(
        "anyone who can reach {0} could read the data; give --token-file with --tls-cert and --tls-key, or \
         --trusted-network"
    )]
    NoToken(SocketAddr),
    #[error("the token would reach {0} in clear text; give --tls-cert and --tls-key, or --trusted-network")]
    ClearText(SocketAddr),
}

impl Security {
    /// A new random token, so that only the holders of this value and its clones are admitted.
    pub fn private() -> io::Result<Self> {
        Self::default().with_token(&user_token::random()?).map_err(io::Error::other)
    }

    /// Space around the token, as an editor or `echo` leaves it, does not count.
    pub fn with_token(self, token: &str) -> Result<Self, SecurityError> {
        Ok(Self { bearer: Some(bearer(token.trim())?), ..self })
    }

    /// Makes a server on loopback admit every user of the machine.
    pub fn admitting_all(self) -> Self {
        Self { admits_all: true, ..self }
    }

    /// Makes every connection use TLS.
    pub fn with_tls(self, files: &TlsFiles) -> Result<Self, SecurityError> {
        let mut client = ClientTlsConfig::new().timeout(HANDSHAKE_TIMEOUT);
        client = match &files.authority {
            Some(path) => client.ca_certificate(certificate(path)?),
            None => client.with_native_roots(),
        };
        if let Some(name) = &files.server_name {
            client = client.domain_name(name);
        }
        let mut server = None;
        if let Some((chain, key)) = &files.identity {
            let identity = Identity::from_pem(certificate(chain)?, read(key)?);
            client = client.identity(identity.clone());
            let config = ServerTlsConfig::new().identity(identity).timeout(HANDSHAKE_TIMEOUT);
            server = Some(match &files.client_authority {
                Some(path) => config.client_ca_root(certificate(path)?),
                None => config,
            });
        }
        // Mistakes show now, and not at the first call.
        Endpoint::from_static("https://localhost").tls_config(client.clone()).map_err(unusable)?;
        let is_mutual = files.client_authority.is_some();
        Ok(Self { tls: Some(Arc::new(Tls { client, server, is_mutual })), ..self })
    }

    /// Allows a server beyond loopback to go without a token, and a token to travel there without TLS.
    pub fn on_trusted_network(self) -> Self {
        Self { trusted_network: true, ..self }
    }

    /// Fails if a server with these settings may not listen on `address`. If it will demand the user's token, that
    /// exists afterwards.
    pub fn check_server(&self, address: SocketAddr) -> Result<(), SecurityError> {
        self.server()?;
        self.gate(address).map(drop)
    }

    pub(crate) fn gate(&self, address: SocketAddr) -> Result<Gate, SecurityError> {
        let is_loopback = address.ip().to_canonical().is_loopback();
        let is_exposed = !is_loopback && !self.trusted_network;
        let demands_certificates = self.tls.as_ref().is_some_and(|tls| tls.is_mutual);
        match &self.bearer {
            Some(_) if self.admits_all => Err(SecurityError::TokenAndNone),
            Some(_) if is_exposed && self.tls.is_none() => Err(SecurityError::ClearText(address)),
            Some(bearer) => Ok(Gate::Token { bearer: bearer.clone(), refusal: REFUSAL.into() }),
            None if is_exposed => Err(SecurityError::NoToken(address)),
            None if !is_loopback || self.admits_all || demands_certificates => Ok(Gate::Open),
            None => Gate::of_user(),
        }
    }

    pub(crate) fn has_tls(&self) -> bool {
        self.tls.is_some()
    }

    pub(crate) fn server(&self) -> Result<Server, SecurityError> {
        let Some(tls) = &self.tls else { return Ok(Server::builder()) };
        Server::builder().tls_config(tls.server.clone().ok_or(SecurityError::NoIdentity)?).map_err(unusable)
    }

    /// The way to `address`. If it is not safe, the pass refuses every call, and nothing is sent.
    pub(crate) fn reach(&self, address: &Address) -> (Endpoint, Pass) {
        let endpoint = |scheme| Endpoint::from_shared(format!("{scheme}://{address}")).expect("it is a URL");
        let is_exposed = self.bearer.is_some() && !self.trusted_network && address.on_loopback().is_empty();
        let safe = match &self.tls {
            Some(tls) => {
                endpoint("https").tls_config(tls.client.clone()).map_err(|error| unusable(error).to_string())
            }
            None if address.is_https() => {
                Err(format!("{address} needs TLS, and this client has none set up"))
            }
            None if is_exposed => Err(format!(
                "the token would reach {address} in clear text; use TLS (--tls-ca), or --trusted-network"
            )),
            None => Ok(endpoint("http")),
        };
        match safe {
            Ok(endpoint) => (endpoint, Pass(self.proof_for(address))),
            Err(cause) => (endpoint("http"), Pass(Proof::Unsafe(Status::failed_precondition(cause)))),
        }
    }

    fn proof_for(&self, address: &Address) -> Proof {
        let sockets = address.on_loopback();
        if self.bearer.is_some() || sockets.is_empty() || sockets.iter().any(|&to| is_another_users(to, None))
        {
            return Proof::Given(self.bearer.clone());
        }
        Proof::Users(Arc::new(Mutex::new(users_bearer())))
    }
}

impl fmt::Debug for Security {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Security(token: {}, TLS: {})", self.bearer.is_some(), self.tls.is_some())
    }
}

/// The value of the header that carries `token`.
pub(crate) fn bearer(token: &str) -> Result<AsciiMetadataValue, SecurityError> {
    if !TOKEN_LENGTHS.contains(&token.len()) || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(SecurityError::Token);
    }
    let mut bearer = AsciiMetadataValue::try_from(format!("Bearer {token}")).expect("it is ASCII");
    bearer.set_sensitive(true);
    Ok(bearer)
}

fn read(path: &Path) -> Result<Vec<u8>, SecurityError> {
    let bytes = fs::read(path).map_err(|cause| SecurityError::Read(path.into(), cause))?;
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec())
}

/// rustls takes a file without certificates for an empty list.
fn certificate(path: &Path) -> Result<Certificate, SecurityError> {
    let pem = read(path)?;
    let has_one = String::from_utf8_lossy(&pem).contains("-----BEGIN CERTIFICATE-----");
    has_one.then(|| Certificate::from_pem(pem)).ok_or_else(|| SecurityError::NoCertificate(path.into()))
}

fn unusable(error: tonic::transport::Error) -> SecurityError {
    SecurityError::Tls(root_cause(&error))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proof(security: &Security, address: &str) -> Proof {
        security.reach(&address.parse().unwrap()).1.0
    }

    #[test]
    fn the_users_token_never_leaves_loopback() {
        let with_tls = Security {
            tls: Some(Arc::new(Tls { client: ClientTlsConfig::new(), server: None, is_mutual: false })),
            ..Security::default()
        };
        for security in [Security::default(), Security::default().on_trusted_network(), with_tls] {
            for address in ["192.0.2.7:1", "localhost.example:1", "0.0.0.0:1"] {
                assert!(matches!(proof(&security, address), Proof::Given(None)), "{address}");
            }
            assert!(matches!(proof(&security, "localhost:1"), Proof::Users(_)));
        }
    }

    #[test]
    fn a_token_travels_in_clear_text_only_on_loopback_or_a_trusted_network() {
        let security = Security::private().unwrap();
        let may_call =
            |security: &Security, address: &str| !matches!(proof(security, address), Proof::Unsafe(_));
        for address in ["127.0.0.9:1", "[::1]:1", "localhost:1"] {
            assert!(may_call(&security, address), "{address}");
        }
        for address in ["192.0.2.7:1", "localhost.example:1", "https://localhost:1"] {
            assert!(!may_call(&security, address), "{address}");
        }
        assert!(may_call(&security.on_trusted_network(), "192.0.2.7:1"));
    }
}
