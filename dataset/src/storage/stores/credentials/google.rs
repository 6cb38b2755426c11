//! Google's application default credentials: the file that a variable names, gcloud's file, the machine.

use std::time::{Duration, SystemTime};

use google_cloud_auth::credentials::{AccessTokenCredentials, Builder};
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder, GoogleConfigKey as Key};
use parking_lot::Mutex;

use super::{Fetched, Source, explain};

/// The library renews a token minutes ahead by itself, and does not tell when one expires.
const TOKEN_LIFE: Duration = Duration::from_secs(4);

#[derive(Default)]
pub(crate) struct Google {
    /// Dropped when it fails, so that a new login is seen.
    working: Mutex<Option<AccessTokenCredentials>>,
}

pub(crate) fn has_keys(settings: &GoogleCloudStorageBuilder) -> bool {
    let keys = [Key::ServiceAccount, Key::ServiceAccountKey, Key::BearerToken];
    keys.iter().any(|key| settings.get_config_value(key).is_some())
}

impl Source for Google {
    type Credential = GcpCredential;
    const CLOUD: &str = "Google Cloud";
    const ADVICE: &str = "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS; \
        for a public bucket, set GOOGLE_SKIP_SIGNATURE=true";

    async fn fetch(&self) -> Result<Fetched<GcpCredential>, String> {
        let working = self.working.lock().take();
        let credentials = match working {
            Some(credentials) => credentials,
            None => Builder::default().build_access_token_credentials().map_err(explain)?,
        };
        let token = credentials.access_token().await.map_err(|error| match explain(error) {
            // The library gives a paragraph of advice for this, and we have our own.
            cause if cause.contains("not running in a Google Cloud Environment") => {
                "there is no file of them, and the machine has none".into()
            }
            cause => cause,
        })?;
        *self.working.lock() = Some(credentials);
        let expires = Some(SystemTime::now() + TOKEN_LIFE);
        Ok(Fetched { credential: GcpCredential { bearer: token.token }, expires })
    }
}
