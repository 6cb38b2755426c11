//! Mends the headers of an answer. `object_store` refuses a whole object for one that it cannot parse,
//! such as a file name with an accent in `Content-Disposition`.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use chrono::DateTime;
use futures::TryStreamExt;
use http::{
    HeaderMap, HeaderValue, Method, StatusCode,
    header::{CONTENT_LENGTH, CONTENT_RANGE, ETAG, LAST_MODIFIED, RANGE},
};
use object_store::client::{HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpResponseBody};

use super::transport::broken_off;
use crate::{access::Provider, limits};

/// Goes with a request for an object. An answer that does not tell its length is kept only up to this one.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ExpectedSize(pub u64);

pub(super) fn mend(headers: &mut HeaderMap, provider: Provider) {
    let not_text = headers.iter().filter(|(_, value)| value.to_str().is_err());
    for name in not_text.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
        headers.remove(name);
    }
    let is_date =
        |date: &HeaderValue| date.to_str().is_ok_and(|date| DateTime::parse_from_rfc2822(date).is_ok());
    if !headers.get(LAST_MODIFIED).is_none_or(is_date) {
        headers.remove(LAST_MODIFIED);
    }
    // These two clients insist on both. A weak ETag and the start of 1970 count as none.
    if matches!(provider, Provider::Gcs | Provider::Azure) {
        headers.entry(ETAG).or_insert_with(unique_weak_tag);
        headers.entry(LAST_MODIFIED).or_insert(HeaderValue::from_static("Thu, 01 Jan 1970 00:00:00 GMT"));
    }
}

/// Two answers with the same tag would be joined after a break, although the object may have changed between.
fn unique_weak_tag() -> HeaderValue {
    static TAGS: AtomicU64 = AtomicU64::new(0);
    format!("W/\"{}\"", TAGS.fetch_add(1, Relaxed)).try_into().expect("it is ASCII")
}

pub(super) fn length(answer: &HttpResponse) -> Option<u64> {
    answer.headers().get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

/// Gives a length to an answer that comes in chunks.
pub(super) async fn measure(answer: HttpResponse, expected: ExpectedSize) -> Result<HttpResponse, HttpError> {
    let (mut head, body) = answer.into_parts();
    let (kept, length) = count(body, expected.0).await?;
    head.headers.insert(CONTENT_LENGTH, length.into());
    Ok(HttpResponse::from_parts(head, kept.into()))
}

/// A web server need not tell a length in answer to `HEAD`.
pub(super) fn ask_for_first_byte(mut head: HttpRequest) -> HttpRequest {
    *head.method_mut() = Method::GET;
    head.headers_mut().insert(RANGE, HeaderValue::from_static("bytes=0-0"));
    head
}

pub(super) async fn take_length_from(
    first_byte: HttpResponse,
    mut answer: HttpResponse,
) -> Result<HttpResponse, HttpError> {
    let range = first_byte.headers().get(CONTENT_RANGE).and_then(|range| range.to_str().ok());
    let whole = range.and_then(|range| range.rsplit_once('/')?.1.parse().ok());
    let length = match (first_byte.status(), whole, length(&first_byte)) {
        (_, Some(length), _) | (StatusCode::OK, _, Some(length)) => length,
        (StatusCode::OK, ..) => count(first_byte.into_body(), 0).await?.1,
        (StatusCode::PARTIAL_CONTENT, ..) => return Ok(answer),
        _ => return Ok(first_byte),
    };
    answer.headers_mut().insert(CONTENT_LENGTH, length.into());
    Ok(answer)
}

/// The body up to `keep` bytes, and its whole length.
async fn count(body: HttpResponseBody, keep: u64) -> Result<(Vec<u8>, u64), HttpError> {
    let (mut pieces, mut kept, mut length) = (body.bytes_stream(), Vec::new(), 0);
    while let Some(piece) = pieces.try_next().await.map_err(broken_off)? {
        length += piece.len() as u64;
        if length <= keep {
            kept.extend_from_slice(&piece);
        } else if length > limits::SAMPLE_BYTES {
            return Err(HttpError::new(HttpErrorKind::Unknown, Endless));
        }
    }
    Ok((kept, length))
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the server sends more than {} bytes without a Content-Length; use one that tells it",
    limits::SAMPLE_BYTES
)]
struct Endless;
