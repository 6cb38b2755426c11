//! Who may call a server, and how a caller proves it.

use std::io;

use tonic::{
    Request, Status,
    metadata::{AsciiMetadataValue, MetadataMap},
    service::Interceptor,
};

const HEADER: &str = "authorization";

/// What the servers and clients of one cluster share. The default admits everyone who can connect.
#[derive(Debug, Clone, Default)]
pub struct Security {
    /// Marked sensitive, so that `Debug` hides it.
    bearer: Option<AsciiMetadataValue>,
}

impl Security {
    /// A new random token, so that only the holders of this value and its clones are admitted.
    pub fn private() -> io::Result<Self> {
        let mut secret = [0; 32];
        getrandom::fill(&mut secret).map_err(io::Error::other)?;
        let bearer = format!("Bearer {}", blake3::Hash::from(secret));
        let mut bearer = AsciiMetadataValue::try_from(bearer).expect("hexadecimal digits are ASCII");
        bearer.set_sensitive(true);
        Ok(Self { bearer: Some(bearer) })
    }

    pub(crate) fn admit(&self, metadata: &MetadataMap) -> Result<(), Status> {
        let Some(bearer) = &self.bearer else { return Ok(()) };
        // BLAKE3's hashes compare in constant time.
        match metadata.get(HEADER) {
            Some(given) if blake3::hash(given.as_bytes()) == blake3::hash(bearer.as_bytes()) => Ok(()),
            _ => Err(Status::unauthenticated("this server needs a token, and the call has none or another")),
        }
    }
}

/// Adds the proof to each outgoing call.
impl Interceptor for Security {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(bearer) = &self.bearer {
            request.metadata_mut().insert(HEADER, bearer.clone());
        }
        Ok(request)
    }
}
