//! Amazon's chain: variables, the profile with its roles, SSO or program, web identity, the container, the machine.

use std::time::Duration;

use aws_config::{
    BehaviorVersion, SdkConfig, environment::EnvironmentVariableRegionProvider,
    meta::region::RegionProviderChain, profile::ProfileFileRegionProvider,
};
use aws_credential_types::provider::{ProvideCredentials, error::CredentialsError};
use aws_smithy_runtime_api::{
    box_error::BoxError,
    client::{
        http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn},
        orchestrator::{HttpRequest, HttpResponse},
        result::ConnectorError,
    },
};
use aws_types::service_config::ServiceConfigKey;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential};
use tokio::task::coop::unconstrained;

use super::{Fetched, Source, explain};

const DEFAULT_REGION: &str = "us-east-1";

pub(crate) struct Aws {
    pub client: reqwest::Client,
}

pub(crate) fn has_keys(settings: &AmazonS3Builder) -> bool {
    [Key::AccessKeyId, Key::SecretAccessKey].iter().any(|key| settings.get_config_value(key).is_some())
}

impl Aws {
    /// Takes the endpoint and the region from the profile, where the settings have none. Also gives the region.
    pub fn add_profile(&self, mut settings: AmazonS3Builder) -> (AmazonS3Builder, String) {
        // Loading only reads two small files, and never waits.
        let config = futures::executor::block_on(unconstrained(self.load()));
        let key =
            ServiceConfigKey::builder().service_id("S3").env("AWS_ENDPOINT_URL").profile("endpoint_url");
        let key = key.build().expect("the key has all its parts");
        if let Some(endpoint) = config.service_config().and_then(|services| services.load_config(key))
            && settings.get_config_value(&Key::Endpoint).is_none()
            && !endpoint.is_empty()
        {
            settings = settings.with_endpoint(endpoint);
        }
        let region = settings.get_config_value(&Key::Region).or(config.region().map(ToString::to_string));
        let region = region.filter(|region| !region.is_empty()).unwrap_or(DEFAULT_REGION.into());
        (settings.with_region(&region), region)
    }

    async fn load(&self) -> SdkConfig {
        // The library's own chain would also wait for the machine's metadata service.
        let region = RegionProviderChain::first_try(EnvironmentVariableRegionProvider::new())
            .or_else(ProfileFileRegionProvider::new())
            .or_else(DEFAULT_REGION);
        let client = self.client.clone();
        let http = http_client_fn(move |settings, _| {
            let timeout = settings.connect_timeout().zip(settings.read_timeout());
            let timeout = timeout.map(|(connect, read)| connect + read);
            SharedHttpConnector::new(Connector { client: client.clone(), timeout })
        });
        aws_config::defaults(BehaviorVersion::latest()).region(region).http_client(http).load().await
    }
}

impl Source for Aws {
    type Credential = AwsCredential;
    const CLOUD: &str = "AWS";
    const ADVICE: &str = "run `aws configure` or `aws sso login`, or set AWS_PROFILE, or AWS_ACCESS_KEY_ID and \
        AWS_SECRET_ACCESS_KEY; for a public bucket, set AWS_SKIP_SIGNATURE=true";

    async fn fetch(&self) -> Result<Fetched<AwsCredential>, String> {
        // Loaded anew, since a chain reads its files only once.
        let chain = self.load().await.credentials_provider().expect("there is a default chain");
        let found = chain.provide_credentials().await.map_err(|error| match error {
            CredentialsError::CredentialsNotLoaded(_) => {
                "the variables, the profile and the machine have none".into()
            }
            error => explain(error),
        })?;
        let credential = AwsCredential {
            key_id: found.access_key_id().into(),
            secret_key: found.secret_access_key().into(),
            token: found.session_token().map(Into::into),
        };
        Ok(Fetched { credential, expires: found.expiry() })
    }
}

/// Our client in place of the library's, which would bring in a second library for TLS.
#[derive(Debug, Clone)]
struct Connector {
    client: reqwest::Client,
    timeout: Option<Duration>,
}

impl Connector {
    async fn send(self, request: HttpRequest) -> Result<HttpResponse, BoxError> {
        let request = request.try_into_http1x()?.map(|body| body.bytes().unwrap_or_default().to_vec());
        let mut request = reqwest::Request::try_from(request)?;
        *request.timeout_mut() = self.timeout;
        let answer = self.client.execute(request).await?;
        let (status, headers) = (answer.status(), answer.headers().clone());
        let mut answer = HttpResponse::new(status.into(), answer.bytes().await?.into());
        *answer.headers_mut() = headers.try_into()?;
        Ok(answer)
    }
}

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let connector = self.clone();
        HttpConnectorFuture::new(async { connector.send(request).await.map_err(ConnectorError::io) })
    }
}
