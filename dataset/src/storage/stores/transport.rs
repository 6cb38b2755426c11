//! Lies between `object_store` and the network: sends each request to the real key in the bucket's own region,
//! and mends what `object_store` would refuse in the answer.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use http::{Method, header::AUTHORIZATION};
use object_store::{
    ClientOptions,
    aws::{AwsAuthorizer, AwsCredentialProvider},
    azure::{AzureAuthorizer, AzureCredentialProvider},
    client::{HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService},
};

use super::{headers, listing, region::Region};
use crate::access::{Provider, key};

/// One store's. Clones share what it learns.
#[derive(Debug, Clone)]
pub(super) struct Transport {
    client: HttpClient,
    provider: Provider,
    signer: Arc<OnceLock<Signer>>,
}

/// What it takes to sign a request again. The other stores' tokens do not depend on the URL.
#[derive(Debug)]
pub(super) enum Signer {
    S3(AwsCredentialProvider, Region),
    Azure(AzureCredentialProvider),
}

impl Transport {
    pub fn new(client: reqwest::Client, provider: Provider) -> Self {
        Self { client: HttpClient::new(client), provider, signer: Arc::default() }
    }

    /// A store has its credentials only once it is built, and it is built with its transport.
    pub fn sign_with(&self, signer: Signer) {
        self.signer.get_or_init(|| signer);
    }

    async fn send(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let real = request.uri().path_and_query().and_then(|target| key::real_in_url(target.as_str()));
        if let Some(real) = &real {
            let mut uri = request.uri().clone().into_parts();
            uri.path_and_query = Some(real.parse().map_err(unsendable)?);
            *request.uri_mut() = uri.try_into().map_err(unsendable)?;
        }
        match self.signer.get() {
            Some(Signer::S3(credentials, region)) => {
                let moved = region.moved_to();
                let send =
                    |request, moved| self.send_to_s3(request, real.is_some(), credentials, region, moved);
                let answer = send(request.clone(), moved.clone()).await?;
                match region.learn(answer, request.uri(), moved.as_deref(), &self.client).await? {
                    (_, Some(found)) => send(request, Some(found)).await,
                    (answer, None) => Ok(answer),
                }
            }
            Some(Signer::Azure(credentials)) if real.is_some() => {
                if let Some(account) = shared_key_account(&request) {
                    request.headers_mut().remove(AUTHORIZATION);
                    let credential = credentials.get_credential().await.map_err(unsendable)?;
                    AzureAuthorizer::new(&credential, &account)
                        .try_authorize(&mut request)
                        .map_err(unsendable)?;
                }
                self.client.execute(request).await
            }
            _ => self.client.execute(request).await,
        }
    }

    async fn send_to_s3(
        &self,
        mut request: HttpRequest,
        has_odd_key: bool,
        credentials: &AwsCredentialProvider,
        region: &Region,
        moved: Option<Arc<str>>,
    ) -> Result<HttpResponse, HttpError> {
        if let Some(moved) = &moved {
            *request.uri_mut() = region.address(request.uri(), moved).map_err(unsendable)?;
        }
        if (has_odd_key || moved.is_some()) && request.headers().contains_key(AUTHORIZATION) {
            let credential = credentials.get_credential().await.map_err(unsendable)?;
            // The credentials may have been renewed since the first signature.
            request.headers_mut().remove("x-amz-security-token");
            let digest = payload_digest(&request);
            AwsAuthorizer::new(&credential, "s3", moved.as_deref().unwrap_or(&region.configured))
                .with_sign_payload(digest.is_some())
                .try_authorize(&mut request, digest.as_deref())
                .map_err(unsendable)?;
        }
        self.client.execute(request).await
    }
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let is_listing = listing::is_asked_by(&request);
        let size = request.extensions().get::<headers::ExpectedSize>().copied();
        let head =
            (request.method() == Method::HEAD && self.provider == Provider::Http).then(|| request.clone());
        let mut answer = self.send(request).await?;
        if !answer.status().is_success() {
            return Ok(answer);
        }
        headers::mend(answer.headers_mut(), self.provider);
        match (head, size) {
            _ if is_listing => listing::mend(answer).await,
            _ if headers::length(&answer).is_some() => Ok(answer),
            (Some(head), _) => {
                let first_byte = self.send(headers::ask_for_first_byte(head)).await?;
                headers::take_length_from(first_byte, answer).await
            }
            (None, Some(size)) => headers::measure(answer, size).await,
            (None, None) => Ok(answer),
        }
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

fn shared_key_account(request: &HttpRequest) -> Option<String> {
    let signature = request.headers().get(AUTHORIZATION)?.to_str().ok()?;
    Some(signature.strip_prefix("SharedKey ")?.split_once(':')?.0.into())
}

/// The hash of the body, if the first signature covered it.
fn payload_digest(request: &HttpRequest) -> Option<Vec<u8>> {
    let hex = request.headers().get("x-amz-content-sha256")?.to_str().ok()?;
    (0..hex.len()).step_by(2).map(|start| u8::from_str_radix(hex.get(start..start + 2)?, 16).ok()).collect()
}

fn unsendable(cause: impl std::error::Error + Send + Sync + 'static) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, cause)
}

/// A body that breaks off is worth another try, which `object_store` gives only to some kinds of error.
pub(super) fn broken_off(cause: HttpError) -> HttpError {
    HttpError::new(HttpErrorKind::Interrupted, cause)
}
