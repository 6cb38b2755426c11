//! Clients for object stores. They share one pool of connections and one limit on requests in flight.

use std::{
    collections::{BTreeMap, HashMap},
    env, fmt,
    str::FromStr,
    sync::Arc,
    time::Duration,
};

use object_store::{
    BackoffConfig, ClientOptions, ObjectStore, RetryConfig,
    aws::AmazonS3Builder,
    azure::MicrosoftAzureBuilder,
    client::{HttpClient, HttpConnector},
    gcp::GoogleCloudStorageBuilder,
    http::HttpBuilder,
};
use parking_lot::Mutex;
use reqwest::redirect::Policy;
use rustix::process::{Resource, getrlimit};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::{
    access::{Provider, Url},
    limits,
};

/// Each file is a request, so a store 50 ms away gives 40,000 a second at most. More cost memory and gain nothing nearer.
const MOST_REQUESTS: u64 = 2048;
const SETTING_PREFIXES: [&str; 4] = ["AWS_", "GOOGLE_", "AZURE_", "IDENTITY_"];

/// How to reach object stores.
#[derive(Clone)]
pub struct StoreOptions {
    /// Credentials and endpoints, named as their environment variables are, such as `AWS_ENDPOINT_URL`.
    pub settings: BTreeMap<String, String>,
    /// How long a connection may stay silent before its request is tried again.
    pub stall_timeout: Duration,
    /// How long a failing request is tried again.
    pub retry_timeout: Duration,
    /// The most requests in flight. Each has a connection of its own.
    pub requests: usize,
}

impl Default for StoreOptions {
    /// Takes the settings from the environment.
    fn default() -> Self {
        let variables = env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        let open_files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        Self {
            settings: variables
                .filter(|(name, _)| SETTING_PREFIXES.iter().any(|prefix| name.starts_with(prefix)))
                .collect(),
            stall_timeout: Duration::from_secs(20),
            retry_timeout: Duration::from_secs(120),
            requests: (open_files / 2).min(MOST_REQUESTS) as usize,
        }
    }
}

impl fmt::Debug for StoreOptions {
    /// Leaves out the values, which are secrets.
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_struct("StoreOptions")
            .field("settings", &self.settings.keys())
            .finish_non_exhaustive()
    }
}

pub(crate) struct Stores {
    pub options: StoreOptions,
    /// `None` allows every URL.
    pub roots: Option<Arc<[Url]>>,
    requests: Semaphore,
    connector: Mutex<Option<SharedClient>>,
    /// Kept because they hold credentials that take a request to get.
    buckets: Mutex<HashMap<String, Arc<dyn ObjectStore>>>,
}

#[derive(Debug, Clone)]
struct SharedClient(HttpClient);

impl HttpConnector for SharedClient {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(self.0.clone())
    }
}

impl Stores {
    pub fn new(options: StoreOptions, roots: Option<Arc<[Url]>>) -> Self {
        let requests = Semaphore::new(options.requests.clamp(1, Semaphore::MAX_PERMITS));
        Self { options, roots, requests, connector: Mutex::default(), buckets: Mutex::default() }
    }

    pub fn allows(&self, url: &Url) -> bool {
        self.roots.as_ref().is_none_or(|roots| roots.iter().any(|root| root.contains(url)))
    }

    /// Waits for a turn to make a request.
    pub(super) async fn turn(&self) -> SemaphorePermit<'_> {
        self.requests.acquire().await.expect("the semaphore is never closed")
    }

    pub(super) fn retry(&self) -> RetryConfig {
        // The time decides: the count alone would give up within seconds of a throttled store.
        let backoff =
            BackoffConfig { max_backoff: self.options.retry_timeout / 16, ..BackoffConfig::default() };
        let backoff =
            BackoffConfig { init_backoff: backoff.init_backoff.min(backoff.max_backoff), ..backoff };
        RetryConfig { backoff, max_retries: 1000, retry_timeout: self.options.retry_timeout }
    }

    pub(super) fn get(&self, url: &Url) -> object_store::Result<Arc<dyn ObjectStore>> {
        if let Some(store) = self.buckets.lock().get(&url.origin) {
            return Ok(store.clone());
        }
        // The builders have the same methods but no trait in common.
        macro_rules! build {
            ($builder:expr) => {
                Arc::new(
                    $builder
                        .with_url(&url.origin)
                        .with_retry(self.retry())
                        .with_http_connector(self.connector()?)
                        .build()?,
                )
            };
        }
        let store: Arc<dyn ObjectStore> = match url.provider {
            // A list may name a million hosts, and this holds nothing worth keeping.
            Provider::Http => return Ok(build!(HttpBuilder::new())),
            Provider::S3 => build!(self.configure(&["AWS_"], AmazonS3Builder::with_config)),
            Provider::Gcs => build!(self.configure(&["GOOGLE_"], GoogleCloudStorageBuilder::with_config)),
            Provider::Azure => {
                build!(self.configure(&["AZURE_", "IDENTITY_"], MicrosoftAzureBuilder::with_config))
            }
        };
        Ok(self.buckets.lock().entry(url.origin.clone()).or_insert(store).clone())
    }

    fn configure<Builder: Default, Key: FromStr>(
        &self,
        prefixes: &[&str],
        set: fn(Builder, Key, String) -> Builder,
    ) -> Builder {
        let own = self
            .options
            .settings
            .iter()
            .filter(|(name, _)| prefixes.iter().any(|prefix| name.starts_with(prefix)));
        own.filter_map(|(name, value)| Some((name.to_ascii_lowercase().parse().ok()?, value.clone())))
            .fold(Builder::default(), |builder, (key, value)| set(builder, key, value))
    }

    /// Our own client, because `object_store`'s follows any redirect.
    fn connector(&self) -> object_store::Result<SharedClient> {
        let mut connector = self.connector.lock();
        if let Some(connector) = &*connector {
            return Ok(connector.clone());
        }
        // It fails only if the process has chosen a provider already, which then serves.
        #[allow(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but builds far faster than aws-lc"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let roots = self.roots.clone();
        let redirects = Policy::custom(move |attempt| {
            let under = |roots: &Arc<[Url]>| {
                Url::of_redirect(attempt.url()).is_ok_and(|url| roots.iter().any(|root| root.contains(&url)))
            };
            if !roots.as_ref().is_none_or(under) {
                attempt.error(RedirectOutside)
            } else if attempt.previous().len() > limits::REDIRECTS {
                attempt.stop()
            } else {
                attempt.follow()
            }
        });
        let client = reqwest::Client::builder()
            .user_agent(concat!("feedmill/", env!("CARGO_PKG_VERSION")))
            .redirect(redirects)
            // One HTTP/2 connection would carry every request, at a fraction of the rate.
            .http1_only()
            .connect_timeout(self.options.stall_timeout)
            .read_timeout(self.options.stall_timeout)
            .build()
            .map_err(|cause| object_store::Error::Generic { store: "HTTP", source: cause.into() })?;
        Ok(connector.insert(SharedClient(HttpClient::new(client))).clone())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the redirect leads outside the data roots")]
pub(super) struct RedirectOutside;
