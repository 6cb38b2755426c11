//! URLs of objects.
//!
//! Inside Feedmill a URL's key is literal, as object stores list it. Only what a person or a redirect
//! gives as an HTTP URL has escapes, and they are decoded once, here.

use object_store::path::Path;
use percent_encoding::percent_decode_str;

use super::key;
use crate::{Error, Result, error::show};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Provider {
    S3,
    Gcs,
    Azure,
    Http,
}

#[derive(Debug, Clone)]
pub(crate) struct Url {
    pub provider: Provider,
    /// The scheme with the bucket, or with the host and port, in one spelling.
    pub origin: String,
    /// The [stand-in](key) for the key without its last slash. The key has no `.` or `..` segment.
    pub key: Path,
}

/// Whether a location is a URL rather than a path.
pub fn is_url(location: impl AsRef<[u8]>) -> bool {
    let location = location.as_ref();
    let scheme = location.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
    scheme > 0 && location[scheme..].starts_with(b"://")
}

/// Decodes the escapes of an HTTP URL as a person wrote it. Any other location stays as it is.
pub(crate) fn unescape(location: &str) -> Result<Vec<u8>> {
    if !is_url(location) || !location.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("http")) {
        return Ok(location.into());
    }
    match location.split_once(['?', '#']) {
        // The rest may be a signature, which does not belong in a message.
        Some((place, _)) => {
            Err(Error::BadUrl { place: place.into(), cause: "it has a query or a fragment; leave that out" })
        }
        None => Ok(percent_decode_str(location).collect()),
    }
}

impl Url {
    pub fn parse(location: &[u8]) -> Result<Self> {
        let bad = |cause| Error::BadUrl { place: show(location), cause };
        let mut parts = location.splitn(4, |&byte| byte == b'/');
        let (Some([scheme @ .., b':']), Some(b""), Some(host)) = (parts.next(), parts.next(), parts.next())
        else {
            return Err(bad("it has no scheme"));
        };
        let (Ok(scheme), Ok(host)) = (str::from_utf8(scheme), str::from_utf8(host)) else {
            return Err(bad("its host is not UTF-8"));
        };
        let key = parts.next().unwrap_or_default();
        let (provider, origin) = match scheme.to_ascii_lowercase().as_str() {
            _ if host.is_empty() => {
                return Err(bad("it names no bucket or host; write a local file as a plain path"));
            }
            "s3" | "s3a" => (Provider::S3, format!("s3://{host}")),
            "gs" => (Provider::Gcs, format!("gs://{host}")),
            "az" | "azure" => (Provider::Azure, format!("az://{host}")),
            "abfs" | "abfss" => (Provider::Azure, format!("abfss://{host}")),
            "http" | "https" => match host.rsplit_once('@') {
                Some((_, host)) => {
                    let place = format!("{scheme}://{host}/{}", show(key));
                    return Err(Error::BadUrl {
                        place,
                        cause: "it holds a user name or password; leave that out",
                    });
                }
                None => {
                    let url = url::Url::parse(&format!("{scheme}://{host}"))
                        .map_err(|_| bad("its host is malformed"))?;
                    (Provider::Http, url.origin().ascii_serialization())
                }
            },
            _ => return Err(bad("its scheme is unknown; use s3, gs, az, abfss, http or https")),
        };
        if !key::can_be_requested(key) {
            return Err(bad("its path has a `.` or `..` part or a zero byte; write it without"));
        }
        // Joining `s3://bucket/` and a name with a slash makes one too many.
        let key = key.strip_prefix(b"/").unwrap_or(key);
        let key = match key {
            [] => Path::default(),
            [key @ .., b'/'] | key => Path::parse(key::stand_in(key)).expect("a stand-in is a valid path"),
        };
        Ok(Self { provider, origin, key })
    }

    /// The URL of a path in the same store, as [`Url::parse`] reads it.
    pub fn location_of(&self, path: &Path) -> Vec<u8> {
        let key = key::real(path.as_ref());
        let slashes = if key.starts_with(b"/") { "//" } else { "/" };
        [self.origin.as_bytes(), slashes.as_bytes(), &key].concat()
    }

    /// Where a redirect leads, without its query.
    pub fn of_redirect(target: &url::Url) -> Result<Self> {
        Self::parse(&unescape(&target[..url::Position::AfterPath])?)
    }

    /// Compares whole segments, so `s3://b/train` does not contain `s3://b/train2`.
    pub fn contains(&self, other: &Self) -> bool {
        self.origin == other.origin && other.key.prefix_matches(&self.key)
    }
}
