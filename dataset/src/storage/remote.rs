//! Requests for one remote object or prefix. Each gives all that was asked for, or an error.

use std::{borrow::Cow, error::Error as _, io, iter, ops::Range, sync::Arc, time::Instant};

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::{
    GetOptions, ListResult, ObjectMeta, ObjectStore, ObjectStoreExt, buffered::BufWriter, path::Path,
};
use tokio::io::AsyncWriteExt;

use super::{
    Stamp,
    stores::{ExpectedSize, NoCredentials, RedirectOutside, Stores},
};
use crate::{
    Error, Result,
    access::{Provider, Url, key},
    error::show,
};

#[derive(Clone)]
pub(crate) struct Remote {
    stores: Arc<Stores>,
    store: Arc<dyn ObjectStore>,
    url: Url,
}

impl Remote {
    /// Applies the data-root rule. Makes no request.
    pub fn new(stores: &Arc<Stores>, location: &[u8]) -> Result<Self> {
        let url = Url::parse(location)?;
        if !stores.allows(&url) {
            return Err(Error::OutsideRoots { place: show(location) });
        }
        let store = stores
            .get(&url)
            .map_err(|cause| Error::StoreSettings { place: show(location), cause: cause.into() })?;
        Ok(Self { stores: stores.clone(), store, url })
    }

    pub fn key(&self) -> &Path {
        &self.url.key
    }

    /// The rest of a listed key below this prefix, as the store spells it.
    pub fn relative<'a>(&self, listed: &'a Path) -> Cow<'a, [u8]> {
        let rest = listed.as_ref().strip_prefix(self.key().as_ref()).unwrap_or_default();
        key::real(rest.trim_start_matches('/'))
    }

    pub fn location_of(&self, listed: &Path) -> Vec<u8> {
        self.url.location_of(listed)
    }

    /// A bucket has prefixes that are no object; a web server has only what it answers for.
    pub fn is_bucket(&self) -> bool {
        self.url.provider != Provider::Http
    }

    pub async fn head(&self) -> Result<ObjectMeta> {
        let _turn = self.stores.turn(&self.url).await;
        self.store.head(self.key()).await.map_err(|cause| self.failure(cause))
    }

    /// The objects and prefixes directly below this prefix.
    pub async fn children(&self) -> Result<ListResult> {
        let _turn = self.stores.turn(&self.url).await;
        self.store.list_with_delimiter(Some(self.key())).await.map_err(|cause| self.failure(cause))
    }

    /// Shows `visit` every object below `prefix`, which is one of [`Remote::children`].
    pub async fn descend(
        &self,
        prefix: &Path,
        mut visit: impl FnMut(ObjectMeta) -> Result<()>,
    ) -> Result<()> {
        let _turn = self.stores.turn(&self.url).await;
        let mut objects = self.store.list(Some(prefix));
        while let Some(object) = objects.try_next().await.map_err(|cause| self.failure(cause))? {
            visit(object)?;
        }
        Ok(())
    }

    /// A range of an object that must still have `size` bytes, and the version that it came from.
    pub async fn get(&self, range: Range<u64>, size: u64) -> Result<(Bytes, Stamp)> {
        let _turn = self.stores.turn(&self.url).await;
        let wanted = (range.end - range.start) as usize;
        // Simple web servers know no ranges, and none is valid in an empty object.
        let mut options =
            GetOptions { range: (range != (0..size)).then(|| range.into()), ..GetOptions::default() };
        options.extensions.insert(ExpectedSize(wanted as u64));
        let (retry, started) = (self.stores.retry(), Instant::now());
        let mut pause = retry.backoff.init_backoff;
        // The client retries until an answer begins, but resumes a broken one only if it has an ETag.
        loop {
            let answer = self
                .store
                .get_opts(self.key(), options.clone())
                .await
                .map_err(|cause| self.failure(cause))?;
            if answer.meta.size != size {
                return Err(Error::Resized { place: self.place(), indexed: size, found: answer.meta.size });
            }
            let stamp = Stamp::of_object(&answer.meta);
            let failure = match answer.bytes().await {
                Ok(bytes) if bytes.len() == wanted => return Ok((bytes, stamp)),
                Ok(_) => Error::Read { place: self.place(), cause: io::ErrorKind::UnexpectedEof.into() },
                Err(cause) => self.failure(cause),
            };
            if started.elapsed() > retry.retry_timeout {
                return Err(failure);
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(retry.backoff.max_backoff);
        }
    }

    /// Writes the object, in several requests if it is large.
    pub async fn put(&self, content: impl IntoIterator<Item = Bytes>) -> Result<()> {
        let failed = |cause| Error::Write { place: self.place(), cause };
        let mut writer = BufWriter::new(self.store.clone(), self.key().clone());
        for mut rest in content {
            // Only between calls does the writer wait for its uploads.
            while !rest.is_empty() {
                let piece = rest.split_to(rest.len().min(super::REQUEST_BYTES as usize));
                writer.put(piece).await.map_err(|cause| failed(cause.into()))?;
            }
        }
        writer.shutdown().await.map_err(failed)
    }

    pub async fn delete(&self) -> Result<()> {
        match self.store.delete(self.key()).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(cause) => Err(Error::Write { place: self.place(), cause: cause.into() }),
        }
    }

    fn place(&self) -> String {
        show(&self.location_of(self.key()))
    }

    fn failure(&self, cause: object_store::Error) -> Error {
        use object_store::Error::{NotFound, NotSupported, PermissionDenied, Unauthenticated};
        let place = self.place();
        let root_cause = iter::successors(cause.source(), |&error| error.source()).last();
        if let Some(lack) = root_cause.and_then(|error| error.downcast_ref::<NoCredentials>()) {
            let kind = if lack.have_expired { io::ErrorKind::Other } else { io::ErrorKind::PermissionDenied };
            return Error::Read { place, cause: io::Error::new(kind, lack.to_string()) };
        }
        let kind = match cause {
            _ if root_cause.is_some_and(|error| error.is::<RedirectOutside>()) => {
                return Error::RedirectOutside { place };
            }
            NotSupported { .. } => return Error::NoRanges { place },
            NotFound { .. } => io::ErrorKind::NotFound,
            PermissionDenied { .. } | Unauthenticated { .. } => io::ErrorKind::PermissionDenied,
            _ => io::ErrorKind::Other,
        };
        // The client's own message stops short of what happened, such as a refused connection.
        let message = match (cause.to_string(), root_cause.map(ToString::to_string)) {
            (message, Some(root)) if !message.contains(&root) => format!("{message}: {root}"),
            (message, _) => message,
        };
        Error::Read { place, cause: io::Error::new(kind, message) }
    }
}
