//! Finds an S3 bucket's region from the store's refusal of a request that went to another.

use std::sync::Arc;

use http::{Method, StatusCode, Uri};
use object_store::client::{HttpClient, HttpError, HttpRequestBody, HttpResponse};
use parking_lot::RwLock;

use super::transport::broken_off;

#[derive(Debug)]
pub(super) struct Region {
    /// The one that `object_store` addresses and signs for.
    pub configured: String,
    bucket: String,
    found: RwLock<Option<Arc<str>>>,
}

impl Region {
    pub fn new(configured: String, bucket: &str) -> Self {
        Self { configured, bucket: bucket.into(), found: RwLock::default() }
    }

    /// The bucket's region, once the configured one has proved wrong.
    pub fn moved_to(&self) -> Option<Arc<str>> {
        self.found.read().clone()
    }

    /// Gives the answer back, with the bucket's region if the request went to another.
    pub async fn learn(
        &self,
        answer: HttpResponse,
        asked: &Uri,
        moved: Option<&str>,
        client: &HttpClient,
    ) -> Result<(HttpResponse, Option<Arc<str>>), HttpError> {
        let (answer, named) = match (answer.status(), in_header(&answer)) {
            (StatusCode::MOVED_PERMANENTLY | StatusCode::BAD_REQUEST, None) => {
                let (head, body) = answer.into_parts();
                let body = body.bytes().await.map_err(broken_off)?;
                let named = match in_body(&body) {
                    None => self.ask_bucket(asked, client).await?,
                    named => named,
                };
                (HttpResponse::from_parts(head, body.into()), named)
            }
            (StatusCode::MOVED_PERMANENTLY | StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN, named) => {
                (answer, named)
            }
            _ => (answer, None),
        };
        let found = named.filter(|named| **named != *moved.unwrap_or(&self.configured));
        if found.is_some() {
            self.found.write().clone_from(&found);
        }
        Ok((answer, found))
    }

    /// S3 tells anyone a bucket's region, in a refusal too.
    async fn ask_bucket(&self, asked: &Uri, client: &HttpClient) -> Result<Option<Arc<str>>, HttpError> {
        let Ok(mut url) = url::Url::parse(&asked.to_string()) else { return Ok(None) };
        let is_in_host = url.domain().is_some_and(|host| host.starts_with(&format!("{}.", self.bucket)));
        let segments: Vec<_> = asked.path().split('/').collect();
        let last = segments.iter().position(|&segment| !is_in_host && segment == self.bucket);
        url.set_path(&segments[..=last.unwrap_or(0)].join("/"));
        url.set_query(None);
        let request = http::Request::builder().method(Method::HEAD).uri(url.as_str());
        let Ok(request) = request.body(HttpRequestBody::empty()) else { return Ok(None) };
        Ok(in_header(&client.execute(request).await?))
    }

    /// Amazon's hosts have the region in their names. Another store has one host for all.
    pub fn address(&self, uri: &Uri, region: &str) -> Result<Uri, http::Error> {
        let host = uri.authority().map_or("", |host| host.as_str());
        let Some((service, domain)) = host.rsplit_once(&format!(".{}.amazonaws.", self.configured)) else {
            return Ok(uri.clone());
        };
        let mut parts = uri.clone().into_parts();
        parts.authority = Some(format!("{service}.{region}.amazonaws.{domain}").parse()?);
        Ok(parts.try_into()?)
    }
}

fn in_header(answer: &HttpResponse) -> Option<Arc<str>> {
    checked(answer.headers().get("x-amz-bucket-region")?.to_str().ok()?)
}

fn in_body(body: &[u8]) -> Option<Arc<str>> {
    checked(str::from_utf8(body).ok()?.split_once("<Region>")?.1.split_once("</Region>")?.0)
}

/// The name goes into a host's name and a signature.
fn checked(name: &str) -> Option<Arc<str>> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    (is_plain && !name.is_empty()).then(|| name.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_amazons_hosts_change_with_the_region() {
        let region = Region::new("us-east-1".into(), "photos");
        for (asked, sent) in [
            (
                "https://s3.us-east-1.amazonaws.com/photos/a?b",
                "https://s3.eu-west-2.amazonaws.com/photos/a?b",
            ),
            ("https://photos.s3.us-east-1.amazonaws.com/a", "https://photos.s3.eu-west-2.amazonaws.com/a"),
            ("http://store:9000/s3.us-east-1.amazonaws.com", "http://store:9000/s3.us-east-1.amazonaws.com"),
        ] {
            assert_eq!(region.address(&asked.parse().unwrap(), "eu-west-2").unwrap(), sent);
        }
        assert_eq!(in_body(b"<Error><Region>example.com/</Region></Error>"), None);
    }
}
