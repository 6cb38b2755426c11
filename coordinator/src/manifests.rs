//! Lists each dataset once for all the jobs that use it.
//!
//! Jobs that overlap in time share one manifest, so ranks agree however the files change meanwhile. Among
//! coordinators, the first to claim a dataset in the shared store decides which that is.
//! A job that names a digest gets that manifest, from memory, the store or a new listing, or else an error.

use std::{
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use feedmill_dataset::{Access, Dataset, Digest, Error, ErrorKind, Manifest, ManifestStore, Progress};
use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use parking_lot::Mutex;
use prost::Message;
use tonic::{Code, Status};

use crate::{Store, upload::TableRequest};

/// How long a manifest that no job uses is kept for one that comes back with its digest.
const KEPT_FOR: Duration = Duration::from_secs(600);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);
/// How long a store that does not answer holds up a job.
const STORE_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(crate) struct Manifests {
    access: Access,
    store: Option<ManifestStore>,
    shared: Store,
    coordinator_id: Arc<str>,
    shelf: Arc<Mutex<Shelf>>,
}

#[derive(Default)]
struct Shelf {
    /// Oldest first.
    known: Vec<Known>,
    listings: Vec<Weak<Listing>>,
}

struct Known {
    dataset: Dataset,
    claim: (String, String),
    manifest: Arc<Manifest>,
    used_at: Instant,
}

impl Known {
    fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.manifest) > 1
    }
}

/// A listing under way. It stops when nobody waits for it any more.
struct Listing {
    dataset: Dataset,
    /// What it looks for in the store first.
    digest: Option<Digest>,
    progress: Progress,
    result: Shared<BoxFuture<'static, Result<Arc<Manifest>, Status>>>,
}

impl Manifests {
    pub fn new(access: Access, store: Option<ManifestStore>, shared: Store, coordinator_id: &str) -> Self {
        Self { access, store, shared, coordinator_id: coordinator_id.into(), shelf: Arc::default() }
    }

    /// The manifest with this `digest`, or any current one if that is empty.
    /// While it is being listed, `on_progress` hears how many files were found.
    /// `table` is asked only if the dataset is one, and has to be listed.
    pub async fn get(
        &self,
        dataset: &Dataset,
        digest: &str,
        table: TableRequest,
        on_progress: impl Fn(u64),
    ) -> Result<Arc<Manifest>, Status> {
        let matches = |manifest: &Manifest| manifest.digest().to_hex().as_str() == digest;
        let listing = {
            let mut shelf = self.shelf.lock();
            let suits =
                |known: &&Known| if digest.is_empty() { known.is_in_use() } else { matches(&known.manifest) };
            if let Some(known) =
                shelf.known.iter().rev().filter(|known| known.dataset == *dataset).find(suits)
            {
                return Ok(known.manifest.clone());
            }
            let digest = Digest::from_hex(digest).ok();
            let mut listings = shelf.listings.iter().filter_map(Weak::upgrade);
            let under_way = listings.find(|each| each.dataset == *dataset && each.digest == digest);
            under_way.unwrap_or_else(|| {
                let listing = Arc::new(self.list(dataset, digest, table));
                shelf.listings.push(Arc::downgrade(&listing));
                listing
            })
        };
        let manifest = loop {
            match tokio::time::timeout(PROGRESS_INTERVAL, listing.result.clone()).await {
                Ok(result) => break result?,
                Err(_) => on_progress(listing.progress.samples()),
            }
        };
        if digest.is_empty() || matches(&manifest) {
            return Ok(manifest);
        }
        Err(Status::failed_precondition(format!(
            "the files or labels of {} have changed since the job started: their digest was {digest} and is \
             now {}; restore them, or start a new job",
            dataset.location,
            manifest.digest()
        )))
    }

    fn list(&self, dataset: &Dataset, digest: Option<Digest>, table: TableRequest) -> Listing {
        let progress = Progress::default();
        let inputs = (self.clone(), dataset.clone(), progress.clone());
        let result = async move {
            let (manifests, dataset, progress) = inputs;
            let manifest = match manifests.stored(&dataset, digest).await {
                Some(manifest) => Arc::new(manifest),
                None => manifests.index(&dataset, table, &progress).await?,
            };
            let manifest =
                if digest.is_none() { manifests.agree(&dataset, manifest).await? } else { manifest };
            let claim = manifests.claim(&dataset, &manifest);
            let mut shelf = manifests.shelf.lock();
            shelf
                .known
                .retain(|known| known.dataset != dataset || known.manifest.digest() != manifest.digest());
            shelf.known.push(Known { dataset, claim, manifest: manifest.clone(), used_at: Instant::now() });
            Ok(manifest)
        };
        Listing { dataset: dataset.clone(), digest, progress, result: result.boxed().shared() }
    }

    /// The key and the value that say that this coordinator uses `manifest`.
    fn claim(&self, dataset: &Dataset, manifest: &Manifest) -> (String, String) {
        (
            blake3::hash(&dataset.encode_to_vec()).to_string(),
            format!("{} {}", self.coordinator_id, manifest.digest()),
        )
    }

    /// Those of the manifests that are in use, the newest first.
    pub fn claims(&self) -> Vec<(String, String)> {
        let shelf = self.shelf.lock();
        shelf.known.iter().rev().filter(|known| known.is_in_use()).map(|known| known.claim.clone()).collect()
    }

    /// The manifest that another coordinator's jobs use, or else the one that was just listed.
    async fn agree(&self, dataset: &Dataset, listed: Arc<Manifest>) -> Result<Arc<Manifest>, Status> {
        let wish = [self.claim(dataset, &listed)];
        let held = self.shared.claim(&wish).await.unwrap_or_default().pop().unwrap_or_default();
        let Some((owner, digest)) = held.split_once(' ') else { return Ok(listed) };
        let Some(digest) = Digest::from_hex(digest).ok().filter(|&digest| digest != listed.digest()) else {
            return Ok(listed);
        };
        if owner == &*self.coordinator_id {
            // The jobs that it stood for have just ended. The next report claims it anew.
            let _ = self.shared.release(&wish[0].0).await;
            return Ok(listed);
        }
        self.stored(dataset, Some(digest)).await.map(Arc::new).ok_or_else(|| {
            Status::unavailable(format!(
                "jobs on another coordinator use an older listing of {}; wait for them to end, or give all \
                 coordinators the same --state",
                dataset.location
            ))
        })
    }

    async fn stored(&self, dataset: &Dataset, digest: Option<Digest>) -> Option<Manifest> {
        let stored = self.store.as_ref()?.get(dataset, digest?).await;
        stored
            .inspect_err(|error| tracing::warn!(%error, "cannot load a kept manifest, so listing anew"))
            .ok()?
    }

    async fn index(
        &self,
        dataset: &Dataset,
        table: TableRequest,
        progress: &Progress,
    ) -> Result<Arc<Manifest>, Status> {
        let manifest = match dataset.table_digest.is_empty() {
            true => Manifest::index(dataset, &self.access, progress).await,
            false => Manifest::index_table(dataset, table.ask().await?, &self.access, progress).await,
        };
        let manifest = Arc::new(manifest.map_err(status)?);
        tracing::info!(location = dataset.location, samples = manifest.len(), "listed a dataset");
        if let Some(store) = self.store.clone() {
            let (dataset, manifest) = (dataset.clone(), manifest.clone());
            let keep = tokio::spawn(async move {
                if let Err(error) = store.put(&dataset, manifest).await {
                    tracing::warn!(%error, "cannot keep a manifest, so a restart will list its dataset again");
                }
            });
            // A job learns a digest only once other coordinators can find its manifest.
            let _ = tokio::time::timeout(STORE_PATIENCE, keep).await;
        }
        Ok(manifest)
    }

    pub fn forget_unused(&self) {
        let mut shelf = self.shelf.lock();
        shelf.listings.retain(|listing| listing.strong_count() > 0);
        shelf.known.retain_mut(|known| {
            if known.is_in_use() {
                known.used_at = Instant::now();
            }
            known.used_at.elapsed() < KEPT_FOR
        });
    }
}

/// Clients try again after `Unavailable`, and give up at the other codes.
pub(crate) fn status(error: Error) -> Status {
    let code = match error.kind() {
        ErrorKind::Denied => Code::PermissionDenied,
        ErrorKind::NotFound => Code::NotFound,
        ErrorKind::Invalid => Code::InvalidArgument,
        ErrorKind::Changed => Code::FailedPrecondition,
        ErrorKind::Storage => Code::Unavailable,
    };
    Status::new(code, error.to_string())
}
