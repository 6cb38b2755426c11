//! Looks up many files that a list or a table names: local ones on all threads, remote ones many at a time.

use futures::{StreamExt, stream};
use rayon::prelude::*;
use tokio::runtime::Handle;

use super::Indexing;
use crate::{Result, is_url, manifest::locate, storage::Object};

/// How many files are looked up together.
pub(super) const CHUNK: usize = 16_384;
const REQUESTS_AT_ONCE: usize = 256;

/// A file's path in the manifest, its size and its version.
pub(super) type Found = (Vec<u8>, u64, u64);

pub(super) struct Files<'a> {
    pub job: &'a Indexing,
    pub runtime: Handle,
    /// Where relative paths start.
    pub base: &'a [u8],
}

impl Files<'_> {
    /// The results in order, up to the first failure. `find` gets each item whose `path` is no local file. Blocks.
    pub fn look_up<'a, T: Sync, F: Future<Output = Result<Found>>>(
        &self,
        items: &'a [T],
        path: impl Fn(&T) -> Option<Vec<u8>> + Sync,
        find: impl Fn(&'a T) -> F,
    ) -> Vec<Result<Found>> {
        // Most files are local, and need no trip through the runtime.
        let local = items.par_iter().map(|item| {
            let path = path(item)?;
            let location = Some(locate(self.base, &path)).filter(|location| !is_url(location))?;
            let (_, size, stamp) = self.job.access.open_file(&location).ok()?;
            Some((path, size, stamp.version))
        });
        let find = &find;
        let mut files = stream::iter(local.collect::<Vec<_>>().into_iter().zip(items))
            .map(|(local, item)| async move {
                match local {
                    Some(found) => Ok(found),
                    None => find(item).await,
                }
            })
            .buffered(REQUESTS_AT_ONCE);
        self.runtime.block_on(async {
            let mut found: Vec<Result<_>> = Vec::new();
            while found.last().is_none_or(Result::is_ok)
                && let Some(file) = files.next().await
            {
                found.push(file);
            }
            found
        })
    }

    pub async fn find(&self, path: Vec<u8>) -> Result<Found> {
        let object = Object::find(&self.job.access, locate(self.base, &path).into()).await?;
        Ok((path, object.size, object.listed.version))
    }
}
