//! Clients for object stores. They share a pool of connections, the limits on requests and each cloud's credentials.

mod credentials;
mod headers;
mod listing;
mod region;
mod transport;
mod turns;

use std::{
    collections::{BTreeMap, HashMap},
    env, fmt,
    str::FromStr,
    sync::{Arc, OnceLock},
    time::Duration,
};

use object_store::{
    BackoffConfig, ObjectStore, RetryConfig, aws::AmazonS3Builder, azure::MicrosoftAzureBuilder,
    gcp::GoogleCloudStorageBuilder, http::HttpBuilder,
};
use parking_lot::Mutex;
use reqwest::redirect::Policy;
use rustix::process::{Resource, getrlimit};

pub(super) use self::{credentials::NoCredentials, headers::ExpectedSize};
use self::{
    credentials::{
        Renewing,
        aws::{self, Aws},
        azure::{self, Azure},
        google::{self, Google},
    },
    region::Region,
    transport::{Signer, Transport},
    turns::{MOST_PER_ORIGIN, Turn, Turns},
};
use crate::{
    access::{Provider, Url},
    limits,
};

const MOST_REQUESTS: u64 = 4 * MOST_PER_ORIGIN as u64;
/// S3 allows 2 KiB of metadata, each piece in a header of its own.
const MOST_HEADERS: usize = 512;
const SETTING_PREFIXES: [&str; 4] = ["AWS_", "GOOGLE_", "AZURE_", "IDENTITY_"];

/// How to reach object stores.
#[derive(Clone)]
pub struct StoreOptions {
    /// Keys and endpoints, named as their environment variables are, such as `AWS_ENDPOINT_URL`. Without keys,
    /// a cloud's own library looks for credentials, in the process's environment.
    pub settings: BTreeMap<String, String>,
    /// How long a connection may stay silent before its request is tried again.
    pub stall_timeout: Duration,
    /// How long a failing request is tried again.
    pub retry_timeout: Duration,
    /// The most requests in flight, of which one bucket or host gets three quarters at most. Each has a connection of its own.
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
            requests: (open_files / 3 * 2).min(MOST_REQUESTS) as usize,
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
    turns: Turns,
    client: Mutex<Option<reqwest::Client>>,
    aws: OnceLock<Arc<Renewing<Aws>>>,
    google: OnceLock<Arc<Renewing<Google>>>,
    azure: OnceLock<Arc<Renewing<Azure>>>,
    /// Kept because a bucket's region takes a request to find.
    buckets: Mutex<HashMap<String, Arc<dyn ObjectStore>>>,
}

impl Stores {
    pub fn new(options: StoreOptions, roots: Option<Arc<[Url]>>) -> Self {
        let turns = Turns::new(options.requests);
        Self {
            options,
            roots,
            turns,
            client: Mutex::default(),
            aws: OnceLock::new(),
            google: OnceLock::new(),
            azure: OnceLock::new(),
            buckets: Mutex::default(),
        }
    }

    pub fn allows(&self, url: &Url) -> bool {
        self.roots.as_ref().is_none_or(|roots| roots.iter().any(|root| root.contains(url)))
    }

    /// Waits for a turn to make a request.
    pub(super) async fn turn(&self, url: &Url) -> Turn<'_> {
        self.turns.take(&url.origin).await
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
        let client = self.client()?;
        let transport = Transport::new(client.clone(), url.provider);
        // The builders have the same methods but no trait in common.
        macro_rules! build {
            ($builder:expr) => {
                Arc::new(
                    $builder
                        .with_url(&url.origin)
                        .with_retry(self.retry())
                        .with_http_connector(transport.clone())
                        .build()?,
                )
            };
        }
        let store: Arc<dyn ObjectStore> = match url.provider {
            // A list may name a million hosts, and this holds nothing worth keeping.
            Provider::Http => return Ok(build!(HttpBuilder::new())),
            Provider::S3 => {
                let aws = Aws { client };
                let (mut builder, region) =
                    aws.add_profile(self.configure(&["AWS_"], AmazonS3Builder::with_config));
                if !aws::has_keys(&builder) {
                    builder = builder.with_credentials(self.aws.get_or_init(|| Renewing::new(aws)).clone());
                }
                let store = build!(builder);
                let region = Region::new(region, url.origin.trim_start_matches("s3://"));
                transport.sign_with(Signer::S3(store.credentials().clone(), region));
                store
            }
            Provider::Gcs => {
                let mut builder = self.configure(&["GOOGLE_"], GoogleCloudStorageBuilder::with_config);
                if !google::has_keys(&builder) {
                    let credentials = self.google.get_or_init(|| Renewing::new(Google::default()));
                    builder = builder.with_credentials(credentials.clone());
                }
                build!(builder)
            }
            Provider::Azure => {
                let mut builder =
                    self.configure(&["AZURE_", "IDENTITY_"], MicrosoftAzureBuilder::with_config);
                if !azure::has_keys(&builder) {
                    let credentials = self.azure.get_or_init(|| Renewing::new(Azure::new(builder.clone())));
                    builder = builder.with_credentials(credentials.clone());
                }
                let store = build!(builder);
                transport.sign_with(Signer::Azure(store.credentials().clone()));
                store
            }
        };
        Ok(self.buckets.lock().entry(url.origin.clone()).or_insert(store).clone())
    }

    fn configure<Builder: Default, Key: FromStr>(
        &self,
        prefixes: &[&str],
        set: fn(Builder, Key, String) -> Builder,
    ) -> Builder {
        // Compose files and charts pass on a variable that is not set as an empty one.
        let own = self.options.settings.iter().filter(|(name, value)| {
            !value.is_empty() && prefixes.iter().any(|prefix| name.starts_with(prefix))
        });
        own.filter_map(|(name, value)| Some((name.to_ascii_lowercase().parse().ok()?, value.clone())))
            .fold(Builder::default(), |builder, (key, value)| set(builder, key, value))
    }

    /// Our own client, because `object_store`'s follows any redirect.
    fn client(&self) -> object_store::Result<reqwest::Client> {
        let mut kept = self.client.lock();
        if let Some(client) = &*kept {
            return Ok(client.clone());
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
            .http1_ignore_invalid_headers_in_responses(true)
            .http1_allow_obsolete_multiline_headers_in_responses(true)
            .http1_allow_spaces_after_header_name_in_responses(true)
            .http1_max_headers(MOST_HEADERS)
            .connect_timeout(self.options.stall_timeout)
            .read_timeout(self.options.stall_timeout)
            .build()
            .map_err(|cause| object_store::Error::Generic { store: "HTTP", source: cause.into() })?;
        Ok(kept.insert(client).clone())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the redirect leads outside the data roots")]
pub(super) struct RedirectOutside;
