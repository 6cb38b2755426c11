//! Who may call a server, how a caller proves it, and what may travel in clear text.

use std::{
    fmt, fs, io,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use subtle::ConstantTimeEq;
use tonic::{
    Request, Status,
    metadata::{AsciiMetadataValue, MetadataMap},
    service::Interceptor,
    transport::{Certificate, ClientTlsConfig, Endpoint, Identity, Server, ServerTlsConfig},
};

use crate::transport::{Address, root_cause};

const HEADER: &str = "authorization";
const TOKEN_LENGTHS: std::ops::RangeInclusive<usize> = 16..=4096;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// What the servers and clients of one cluster share. The default has no token and no TLS, so it suits loopback.
#[derive(Clone, Default)]
pub struct Security {
    bearer: Option<AsciiMetadataValue>,
    tls: Option<Arc<Tls>>,
    trusted_network: bool,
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
        let mut secret = [0; 32];
        getrandom::fill(&mut secret).map_err(io::Error::other)?;
        Self::default().with_token(&blake3::Hash::from(secret).to_hex()).map_err(io::Error::other)
    }

    /// Space around the token, as an editor or `echo` leaves it, does not count.
    pub fn with_token(self, token: &str) -> Result<Self, SecurityError> {
        let token = token.trim();
        if !TOKEN_LENGTHS.contains(&token.len()) || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(SecurityError::Token);
        }
        let mut bearer = AsciiMetadataValue::try_from(format!("Bearer {token}")).expect("it is ASCII");
        bearer.set_sensitive(true);
        Ok(Self { bearer: Some(bearer), ..self })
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
        Ok(Self { tls: Some(Arc::new(Tls { client, server })), ..self })
    }

    /// Allows a server beyond loopback to go without a token, and a token to travel there without TLS.
    pub fn on_trusted_network(self) -> Self {
        Self { trusted_network: true, ..self }
    }

    /// Fails if a server with these settings may not listen on `address`.
    pub fn check_server(&self, address: SocketAddr) -> Result<(), SecurityError> {
        self.server()?;
        match (&self.bearer, &self.tls) {
            _ if self.trusted_network || address.ip().to_canonical().is_loopback() => Ok(()),
            (None, _) => Err(SecurityError::NoToken(address)),
            (_, None) => Err(SecurityError::ClearText(address)),
            _ => Ok(()),
        }
    }

    pub(crate) fn has_tls(&self) -> bool {
        self.tls.is_some()
    }

    pub(crate) fn server(&self) -> Result<Server, SecurityError> {
        let Some(tls) = &self.tls else { return Ok(Server::builder()) };
        Server::builder().tls_config(tls.server.clone().ok_or(SecurityError::NoIdentity)?).map_err(unusable)
    }

    pub(crate) fn admit(&self, metadata: &MetadataMap) -> Result<(), Status> {
        let Some(bearer) = &self.bearer else { return Ok(()) };
        match metadata.get(HEADER) {
            Some(given) if given.as_bytes().ct_eq(bearer.as_bytes()).into() => Ok(()),
            _ => Err(Status::unauthenticated("this server needs a token, and the call has none or another")),
        }
    }

    /// The way to `address`. If it is not safe, the pass refuses every call, and nothing is sent.
    pub(crate) fn reach(&self, address: &Address) -> (Endpoint, Pass) {
        let endpoint = |scheme| Endpoint::from_shared(format!("{scheme}://{address}")).expect("it is a URL");
        let is_exposed = self.bearer.is_some() && !self.trusted_network && !address.is_loopback();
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
            Ok(endpoint) => (endpoint, Pass(Ok(self.bearer.clone()))),
            Err(cause) => (endpoint("http"), Pass(Err(Status::failed_precondition(cause)))),
        }
    }
}

impl fmt::Debug for Security {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Security(token: {}, TLS: {})", self.bearer.is_some(), self.tls.is_some())
    }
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

/// Adds the token to each outgoing call.
#[derive(Clone)]
pub struct Pass(Result<Option<AsciiMetadataValue>, Status>);

impl Interceptor for Pass {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(bearer) = self.0.clone()? {
            request.metadata_mut().insert(HEADER, bearer);
        }
        Ok(request)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_travels_in_clear_text_only_on_loopback_or_a_trusted_network() {
        let security = Security::private().unwrap();
        let may_call =
            |security: &Security, address: &str| security.reach(&address.parse().unwrap()).1.0.is_ok();
        for address in ["127.0.0.9:1", "[::1]:1", "localhost:1"] {
            assert!(may_call(&security, address), "{address}");
        }
        for address in ["192.0.2.7:1", "localhost.example:1", "https://localhost:1"] {
            assert!(!may_call(&security, address), "{address}");
        }
        assert!(may_call(&security.on_trusted_network(), "192.0.2.7:1"));
    }
}
