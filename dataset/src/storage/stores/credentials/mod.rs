//! Gets credentials through each cloud's own library, and renews them before they expire.
//!
//! Requests share one fetch, and go on with the old credentials while it runs or fails.

pub(super) mod aws;
pub(super) mod azure;
pub(super) mod google;

use std::{
    error::Error,
    fmt, iter,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use async_trait::async_trait;
use object_store::CredentialProvider;
use parking_lot::RwLock;
use tokio::sync::Mutex;

/// Longer than a request is tried again with one signature.
const RENEW_AHEAD: Duration = Duration::from_secs(300);
/// For credentials that tell no expiry. Some tools rewrite them in their file.
const LOOK_AGAIN: Duration = Duration::from_secs(300);
/// A fetch's outcome stands this long, so that a batch's requests do not each make their own.
const PAUSE: Duration = Duration::from_secs(1);
const FETCH_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) trait Source: Send + Sync + 'static {
    type Credential: Send + Sync;
    const CLOUD: &str;
    /// What a user without credentials can do.
    const ADVICE: &str;

    /// The error says why there are none.
    fn fetch(&self) -> impl Future<Output = Result<Fetched<Self::Credential>, String>> + Send;
}

pub(super) struct Fetched<Credential> {
    credential: Credential,
    expires: Option<SystemTime>,
}

#[derive(Debug, thiserror::Error)]
#[error("no {cloud} credentials: {cause}; {advice}")]
pub(crate) struct NoCredentials {
    cloud: &'static str,
    cause: String,
    advice: &'static str,
    /// There were some before, so another try may succeed.
    pub have_expired: bool,
}

pub(super) struct Renewing<S: Source> {
    source: S,
    kept: RwLock<Option<Kept<S::Credential>>>,
    /// Held during a fetch.
    last_failure: Mutex<Option<(Instant, String)>>,
}

struct Kept<Credential> {
    credential: Arc<Credential>,
    renew_at: SystemTime,
    expires: Option<SystemTime>,
}

impl<S: Source> Renewing<S> {
    pub fn new(source: S) -> Arc<Self> {
        Arc::new(Self { source, kept: RwLock::default(), last_failure: Mutex::default() })
    }

    fn fresh(&self) -> Option<Arc<S::Credential>> {
        self.kept_until(|kept| Some(kept.renew_at))
    }

    fn unexpired(&self) -> Option<Arc<S::Credential>> {
        self.kept_until(|kept| kept.expires)
    }

    fn kept_until(&self, end: fn(&Kept<S::Credential>) -> Option<SystemTime>) -> Option<Arc<S::Credential>> {
        let kept = self.kept.read();
        let kept = kept.as_ref().filter(|kept| end(kept).is_none_or(|end| SystemTime::now() < end))?;
        Some(kept.credential.clone())
    }

    async fn renew(&self) -> Result<Arc<S::Credential>, String> {
        let Fetched { credential, expires } = within(FETCH_TIMEOUT, self.source.fetch()).await?;
        let (credential, now) = (Arc::new(credential), SystemTime::now());
        let fresh_for = expires.map_or(LOOK_AGAIN, |expires| {
            let life = expires.duration_since(now).unwrap_or_default();
            (life - RENEW_AHEAD.min(life / 2)).max(PAUSE)
        });
        *self.kept.write() =
            Some(Kept { credential: credential.clone(), renew_at: now + fresh_for, expires });
        Ok(credential)
    }
}

#[async_trait]
impl<S: Source> CredentialProvider for Renewing<S> {
    type Credential = S::Credential;

    async fn get_credential(&self) -> object_store::Result<Arc<S::Credential>> {
        if let Some(credential) = self.fresh() {
            return Ok(credential);
        }
        let mut last_failure = match (self.last_failure.try_lock(), self.unexpired()) {
            (Ok(last_failure), _) => last_failure,
            (Err(_), Some(credential)) => return Ok(credential),
            (Err(_), None) => self.last_failure.lock().await,
        };
        let cause = match (self.fresh(), &*last_failure) {
            (Some(credential), _) => return Ok(credential),
            (None, Some((at, cause))) if at.elapsed() < PAUSE => cause.clone(),
            (None, _) => match self.renew().await {
                Ok(credential) => return Ok(credential),
                Err(cause) => last_failure.insert((Instant::now(), cause)).1.clone(),
            },
        };
        self.unexpired().ok_or_else(|| {
            let have_expired = self.kept.read().is_some();
            let source = NoCredentials { cloud: S::CLOUD, cause, advice: S::ADVICE, have_expired }.into();
            object_store::Error::Generic { store: S::CLOUD, source }
        })
    }
}

impl<S: Source> fmt::Debug for Renewing<S> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} credentials", S::CLOUD)
    }
}

async fn within<T>(limit: Duration, fetch: impl Future<Output = Result<T, String>>) -> Result<T, String> {
    let late = |_| format!("none came within {} seconds", limit.as_secs());
    tokio::time::timeout(limit, fetch).await.map_err(late)?
}

/// An error with its causes, on one line.
fn explain(error: impl Error) -> String {
    let mut text = error.to_string();
    for cause in iter::successors(error.source(), |&error| error.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

    use futures::future::join_all;

    use super::*;

    /// Each credential is the number of its fetch.
    #[derive(Default)]
    struct Counter {
        fetches: AtomicUsize,
        fails: AtomicBool,
    }

    impl Source for Counter {
        type Credential = usize;
        const CLOUD: &str = "test";
        const ADVICE: &str = "log in";

        async fn fetch(&self) -> Result<Fetched<usize>, String> {
            let credential = self.fetches.fetch_add(1, Relaxed);
            tokio::task::yield_now().await;
            let expires = Some(SystemTime::now() + Duration::from_secs(3600));
            if self.fails.load(Relaxed) {
                Err("it is down".into())
            } else {
                Ok(Fetched { credential, expires })
            }
        }
    }

    async fn three_at_once(provider: &Renewing<Counter>) -> Vec<Option<usize>> {
        let results = join_all([(); 3].map(|()| provider.get_credential())).await;
        results.into_iter().map(|result| result.ok().map(|credential| *credential)).collect()
    }

    #[tokio::test]
    async fn requests_share_a_fetch_and_keep_the_old_credentials_until_they_expire() {
        let provider = Renewing::new(Counter::default());
        let age = |change: fn(&mut Kept<usize>)| change(provider.kept.write().as_mut().unwrap());
        assert_eq!(three_at_once(&provider).await, [Some(0); 3]);

        age(|kept| kept.renew_at = SystemTime::UNIX_EPOCH);
        assert_eq!(three_at_once(&provider).await, [Some(1), Some(0), Some(0)]);

        provider.source.fails.store(true, Relaxed);
        age(|kept| kept.renew_at = SystemTime::UNIX_EPOCH);
        assert_eq!(three_at_once(&provider).await, [Some(1); 3]);
        age(|kept| kept.expires = Some(SystemTime::UNIX_EPOCH));
        assert_eq!(three_at_once(&provider).await, [None; 3]);

        provider.source.fails.store(false, Relaxed);
        *provider.last_failure.lock().await = None;
        assert!(three_at_once(&provider).await.iter().all(|credential| credential > &Some(2)));
    }
}
