//! URLs of objects.
//!
//! Inside Feedmill a URL's key is literal, as object stores list it. Only what a person or a redirect
//! gives as an HTTP URL has escapes, and they are decoded once, here.

use object_store::path::Path;
use percent_encoding::percent_decode_str;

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
    /// It has no empty, `.` or `..` segment.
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
        let text = str::from_utf8(location).map_err(|_| bad("it is not UTF-8"))?;
        let (scheme, rest) = text.split_once("://").ok_or_else(|| bad("it has no scheme"))?;
        let (host, key) = rest.split_once('/').unwrap_or((rest, ""));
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
                    let place = format!("{scheme}://{host}/{key}");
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
        let key = Path::parse(key)
            .map_err(|_| bad("its path has an empty, `.` or `..` part or a control character"))?;
        Ok(Self { provider, origin, key })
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
