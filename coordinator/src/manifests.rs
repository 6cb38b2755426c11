//! Lists datasets, and keeps the manifests that jobs use.
//!
//! A new job gets a listing that began after it asked. Jobs that wait for one at the same time share it, so a dataset is
//! never listed twice at once. A job that names its manifest gets that one, from memory, the store or a new listing,
//! or else an error.

use std::{
    collections::HashSet,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use feedmill_dataset::{Access, Dataset, Digest, Error, ErrorKind, Manifest, ManifestStore, Progress};
use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use parking_lot::Mutex;
use tonic::{Code, Status};

use crate::{ranks::Seat, upload::TableRequest};

/// How long a manifest that no job uses is kept for one that comes back with its digest.
const KEPT_FOR: Duration = Duration::from_secs(600);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);
/// How long a store that does not answer holds up a job.
const STORE_PATIENCE: Duration = Duration::from_secs(30);

/// Unlike the digest, this tells a manifest from one that was listed after files were rewritten with the same sizes.
pub(crate) fn listing_name(manifest: &Manifest) -> String {
    format!("{}-{}", manifest.digest(), manifest.fingerprint())
}

fn digest_in(name: &str) -> &str {
    name.split_once('-').map_or(name, |(digest, _)| digest)
}

/// `name` is a listing's, or only a digest.
fn is_named(manifest: &Manifest, name: &str) -> bool {
    name == listing_name(manifest) || name == manifest.digest().to_hex().as_str()
}

#[derive(Clone)]
pub(crate) struct Manifests {
    access: Access,
    store: Option<ManifestStore>,
    shelf: Arc<Mutex<Shelf>>,
}

#[derive(Default)]
struct Shelf {
    known: Vec<Known>,
    listings: Vec<Weak<Listing>>,
}

struct Known {
    dataset: Dataset,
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
    wanted: Option<String>,
    /// The jobs and ranks that it is for.
    seats: Mutex<HashSet<(String, u32)>>,
    /// The listings of one dataset take turns.
    turns: Arc<tokio::sync::Mutex<()>>,
    has_begun: Arc<AtomicBool>,
    progress: Progress,
    result: Shared<BoxFuture<'static, Result<Arc<Manifest>, Status>>>,
}

impl Listing {
    /// Whether it is new enough for a job that asks now: it has yet to begin, or it is for that job's other ranks.
    fn admits(&self, seat: Option<&Seat>) -> bool {
        let mut seats = self.seats.lock();
        let is_mate = |seat: &Seat| {
            !seats.contains(&(seat.job.clone(), seat.rank)) && seats.iter().any(|(job, _)| *job == seat.job)
        };
        let admits = self.wanted.is_none() && (!self.has_begun.load(SeqCst) || seat.is_some_and(is_mate));
        seats.extend(seat.filter(|_| admits).map(|seat| (seat.job.clone(), seat.rank)));
        admits
    }
}

impl Shelf {
    fn listings_of(&self, dataset: &Dataset) -> Vec<Arc<Listing>> {
        self.listings.iter().filter_map(Weak::upgrade).filter(|each| each.dataset == *dataset).collect()
    }
}

impl Manifests {
    pub fn new(access: Access, store: Option<ManifestStore>) -> Self {
        Self { access, store, shelf: Arc::default() }
    }

    /// The dataset as it is now. While it is being listed, `on_progress` hears how many files were found.
    /// `table` is asked only if the dataset is one, and no other job sends it.
    pub async fn list_anew(
        &self,
        dataset: &Dataset,
        seat: Option<&Seat>,
        table: TableRequest,
        on_progress: impl Fn(u64),
    ) -> Result<Arc<Manifest>, Status> {
        let listing = {
            let mut shelf = self.shelf.lock();
            let under_way = shelf.listings_of(dataset).into_iter().find(|each| each.admits(seat));
            under_way.unwrap_or_else(|| self.list(&mut shelf, dataset, None, seat, table))
        };
        self.wait_for(listing, on_progress).await
    }

    /// The newest manifest that has this [`listing_name`] or digest.
    pub async fn find(
        &self,
        dataset: &Dataset,
        name: &str,
        table: TableRequest,
        on_progress: impl Fn(u64),
    ) -> Result<Arc<Manifest>, Status> {
        let listing = {
            let mut shelf = self.shelf.lock();
            let suits = |known: &&Known| known.dataset == *dataset && is_named(&known.manifest, name);
            if let Some(known) = shelf.known.iter().rfind(suits) {
                return Ok(known.manifest.clone());
            }
            let under_way =
                shelf.listings_of(dataset).into_iter().find(|each| each.wanted.as_deref() == Some(name));
            under_way.unwrap_or_else(|| self.list(&mut shelf, dataset, Some(name.to_owned()), None, table))
        };
        let manifest = self.wait_for(listing, on_progress).await?;
        if is_named(&manifest, name) {
            return Ok(manifest);
        }
        let change = match (digest_in(name), manifest.digest().to_string()) {
            (old, new) if old == new => "some were written again".to_owned(),
            (old, new) => format!("their digest was {old} and is now {new}"),
        };
        Err(Status::failed_precondition(format!(
            "the files or labels of {} have changed since the job started: {change}; restore them, or start a new job",
            dataset.location,
        )))
    }

    async fn wait_for(
        &self,
        listing: Arc<Listing>,
        on_progress: impl Fn(u64),
    ) -> Result<Arc<Manifest>, Status> {
        // Those ahead count too, or a client would give up while it waits for its turn.
        let listings = self.shelf.lock().listings_of(&listing.dataset);
        let progress: Vec<_> = listings.into_iter().map(|each| each.progress.clone()).collect();
        loop {
            match tokio::time::timeout(PROGRESS_INTERVAL, listing.result.clone()).await {
                Ok(result) => return result,
                Err(_) => on_progress(progress.iter().map(Progress::samples).sum()),
            }
        }
    }

    fn list(
        &self,
        shelf: &mut Shelf,
        dataset: &Dataset,
        wanted: Option<String>,
        seat: Option<&Seat>,
        table: TableRequest,
    ) -> Arc<Listing> {
        let turns = shelf.listings_of(dataset).first().map_or_else(Arc::default, |other| other.turns.clone());
        let (progress, has_begun) = (Progress::default(), Arc::new(AtomicBool::new(false)));
        let inputs = (self.clone(), dataset.clone(), progress.clone(), turns.clone(), has_begun.clone());
        let name = wanted.clone();
        let result = async move {
            let (manifests, dataset, progress, turns, has_begun) = inputs;
            let manifest = match manifests.stored(&dataset, name.as_deref()).await {
                Some(manifest) => Arc::new(manifest),
                None => {
                    let _turn = turns.lock().await;
                    has_begun.store(true, SeqCst);
                    manifests.index(&dataset, table, &progress).await?
                }
            };
            Ok(manifests.keep(dataset, manifest))
        };
        let listing = Arc::new(Listing {
            dataset: dataset.clone(),
            wanted,
            seats: Mutex::new(seat.into_iter().map(|seat| (seat.job.clone(), seat.rank)).collect()),
            turns,
            has_begun,
            progress,
            result: result.boxed().shared(),
        });
        shelf.listings.push(Arc::downgrade(&listing));
        listing
    }

    fn keep(&self, dataset: Dataset, manifest: Arc<Manifest>) -> Arc<Manifest> {
        let mut shelf = self.shelf.lock();
        shelf.known.retain(|known| {
            known.dataset != dataset || known.manifest.fingerprint() != manifest.fingerprint()
        });
        shelf.known.push(Known { dataset, manifest: manifest.clone(), used_at: Instant::now() });
        manifest
    }

    async fn stored(&self, dataset: &Dataset, name: Option<&str>) -> Option<Manifest> {
        let (store, name) = self.store.as_ref().zip(name)?;
        let stored = store.get(dataset, Digest::from_hex(digest_in(name)).ok()?).await;
        let stored = stored
            .inspect_err(|error| tracing::warn!(%error, "cannot load a kept manifest, so listing anew"));
        stored.ok()?.filter(|manifest| is_named(manifest, name))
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
        let mut manifest = manifest.map_err(status)?;
        self.shelf.lock().known.iter().for_each(|known| manifest.share_rows_with(&known.manifest));
        let manifest = Arc::new(manifest);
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
