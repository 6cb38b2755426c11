//! One way to read ranges of a file, whether it is on disk or in an object store.

mod disk_cache;
mod remote;
mod stores;

use std::{
    fs::File,
    io,
    ops::Range,
    os::{fd::AsRawFd, unix::fs::MetadataExt},
    sync::Arc,
};

use bytes::Bytes;
use futures::future::try_join_all;
use object_store::ObjectMeta;

pub use self::stores::StoreOptions;
pub(crate) use self::{disk_cache::DiskCache, remote::Remote, stores::Stores};
use crate::{Access, Error, Result, Sample, error::show, is_url, tasks::blocking};

/// Remote ranges this close are fetched as one: the bytes between cost less than a request.
const MERGE_GAP: u64 = 32 << 10;
/// The most that one request fetches of a shard. One connection is slow, so more is split.
const REQUEST_BYTES: u64 = 8 << 20;

/// A file that the data-root rule has let through. Clones are cheap.
#[derive(Clone)]
pub(crate) struct Object {
    pub location: Bytes,
    pub size: u64,
    /// Differs when the file has been written again.
    pub generation: u64,
    source: Source,
}

#[derive(Clone)]
enum Source {
    Disk(Arc<File>),
    Remote(Remote, Option<Arc<DiskCache>>),
}

impl Object {
    /// Looks a file up.
    pub async fn find(access: &Access, location: Bytes) -> Result<Self> {
        if is_url(&location) {
            let remote = access.remote(&location)?;
            let meta = remote.head().await?;
            return Ok(Self {
                location,
                size: meta.size,
                generation: generation(&meta),
                source: Source::Remote(remote, None),
            });
        }
        let access = access.clone();
        blocking(move || {
            let (file, size) = access.open_file(&location)?;
            let meta = file.metadata().map_err(|cause| Error::read(&location, cause))?;
            let generation = (meta.ctime() as u64) << 30 ^ meta.ctime_nsec() as u64;
            Ok(Self { location, size, generation, source: Source::Disk(file.into()) })
        })
        .await
    }

    /// The file of a sample, as it was indexed.
    pub async fn of_sample(access: &Access, sample: &Sample, cache: Option<Arc<DiskCache>>) -> Result<Self> {
        let (location, size) = (sample.location.clone(), sample.file_size);
        let source = if is_url(&location) {
            Source::Remote(access.remote(&location)?, cache)
        } else {
            let (access, location) = (access.clone(), location.clone());
            Source::Disk(blocking(move || open_unchanged(&access, &location, size)).await?.into())
        };
        Ok(Self { location, size, generation: sample.generation, source })
    }

    pub fn place(&self) -> String {
        show(&self.location)
    }

    pub fn file(&self) -> Option<&File> {
        match &self.source {
            Source::Disk(file) => Some(file),
            Source::Remote(..) => None,
        }
    }

    /// The first bytes, which tell the format. From a server that knows no ranges, all of them.
    pub async fn read_start(&self) -> Result<Bytes> {
        match self.read(0..self.size.min(512)).await {
            Err(Error::NoRanges { .. }) if self.size <= crate::limits::SAMPLE_BYTES => {
                self.read(0..self.size).await
            }
            start => start,
        }
    }

    pub async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        Ok(self.read_ranges(vec![range], |_, _| Ok(())).await?.remove(0))
    }

    /// Reads ranges together. `check` sees each by its index, before it may enter the cache.
    pub async fn read_ranges(
        &self,
        ranges: Vec<Range<u64>>,
        check: impl Fn(usize, &[u8]) -> Result<()>,
    ) -> Result<Vec<Bytes>> {
        if ranges.iter().any(|range| range.start > range.end || range.end > self.size) {
            return Err(Error::PastEnd { place: self.place() });
        }
        let check_all =
            |pieces: &[Bytes]| pieces.iter().enumerate().try_for_each(|(index, piece)| check(index, piece));
        let pieces = match &self.source {
            Source::Disk(file) => {
                let (file, location) = (file.clone(), self.location.clone());
                let read = move |range| {
                    let mut buffer = Vec::new();
                    read_range(&file, range, &mut buffer).map_err(|cause| Error::read(&location, cause))?;
                    Ok(buffer.into())
                };
                blocking(move || ranges.into_iter().map(read).collect()).await?
            }
            Source::Remote(remote, None) => self.fetch(remote, &ranges).await?,
            Source::Remote(remote, Some(cache)) => {
                let keys: Vec<_> = ranges.iter().map(|range| self.cache_key(range)).collect();
                let mut pieces = cache.get(keys.clone()).await?;
                let missing: Vec<_> = (0..ranges.len()).filter(|&index| pieces[index].is_none()).collect();
                let wanted: Vec<_> = missing.iter().map(|&index| ranges[index].clone()).collect();
                let mut fetched = Vec::new();
                for (index, piece) in missing.into_iter().zip(self.fetch(remote, &wanted).await?) {
                    check(index, &piece)?;
                    fetched.push((keys[index], pieces[index].insert(piece).clone()));
                }
                cache.put(fetched).await?;
                pieces.into_iter().flatten().collect()
            }
        };
        check_all(&pieces)?;
        Ok(pieces)
    }

    async fn fetch(&self, remote: &Remote, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let spans = merge(ranges);
        let fetched = try_join_all(spans.iter().map(|span| self.fetch_span(remote, span.clone()))).await?;
        let cut = |range: &Range<u64>| {
            let index = spans.partition_point(|span| span.start <= range.start) - 1;
            let start = spans[index].start;
            fetched[index].slice((range.start - start) as usize..(range.end - start) as usize)
        };
        Ok(ranges.iter().map(cut).collect())
    }

    async fn fetch_span(&self, remote: &Remote, span: Range<u64>) -> Result<Bytes> {
        if span == (0..self.size) || span.end - span.start <= REQUEST_BYTES {
            return remote.get(span, self.size).await;
        }
        let starts = span.clone().step_by(REQUEST_BYTES as usize);
        let parts = starts
            .map(|start| remote.get(start..span.end.min(start.saturating_add(REQUEST_BYTES)), self.size));
        Ok(try_join_all(parts).await?.concat().into())
    }

    fn cache_key(&self, range: &Range<u64>) -> blake3::Hash {
        let numbers = [self.size, self.generation, range.start, range.end].map(u64::to_le_bytes);
        blake3::Hasher::new().update(numbers.as_flattened()).update(&self.location).finalize()
    }
}

/// Sorted, separate spans that cover `ranges`.
fn merge(ranges: &[Range<u64>]) -> Vec<Range<u64>> {
    let mut spans = ranges.to_vec();
    spans.sort_unstable_by_key(|range| range.start);
    spans.dedup_by(|next, span| {
        let close = next.start <= span.end.saturating_add(MERGE_GAP);
        if close {
            span.end = span.end.max(next.end);
        }
        close
    });
    spans
}

/// A number that changes when the object is written again.
pub(crate) fn generation(meta: &ObjectMeta) -> u64 {
    let version = meta.e_tag.clone().unwrap_or_else(|| meta.last_modified.to_string());
    short_hash(&[meta.location.as_ref().as_bytes(), version.as_bytes()])
}

pub(crate) fn short_hash(parts: &[&[u8]]) -> u64 {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher.update(part);
    }
    let mut hash = [0; 8];
    hasher.finalize_xof().fill(&mut hash);
    u64::from_le_bytes(hash)
}

/// Opens a local file that must still have the size that was indexed.
pub(crate) fn open_unchanged(access: &Access, location: &[u8], indexed: u64) -> Result<File> {
    match access.open_file(location)? {
        (file, found) if found == indexed => Ok(file),
        (_, found) => Err(Error::Resized { place: show(location), indexed, found }),
    }
}

/// Replaces the content of `buffer` with a range of a file, without zeroing it first.
pub(crate) fn read_range(file: &File, range: Range<u64>, buffer: &mut Vec<u8>) -> io::Result<()> {
    read_with_header(file, &mut [], range, buffer)
}

/// Like [`read_range`], and fills `header` with the bytes just before the range, in the same system call.
pub(crate) fn read_with_header(
    file: &File,
    mut header: &mut [u8],
    range: Range<u64>,
    buffer: &mut Vec<u8>,
) -> io::Result<()> {
    let size = (range.end - range.start) as usize;
    buffer.clear();
    buffer.reserve(size);
    while !header.is_empty() || buffer.len() < size {
        let filled = buffer.len();
        let spare = &mut buffer.spare_capacity_mut()[..size - filled];
        let offset = range.start + filled as u64 - header.len() as u64;
        let parts = [
            libc::iovec { iov_base: header.as_mut_ptr().cast(), iov_len: header.len() },
            libc::iovec { iov_base: spare.as_mut_ptr().cast(), iov_len: spare.len() },
        ];
        // SAFETY: both parts are slices that are borrowed mutably. The safe wrappers take only initialised ones.
        match usize::try_from(unsafe { libc::preadv(file.as_raw_fd(), parts.as_ptr(), 2, offset as _) }) {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(read) => {
                let of_header = read.min(header.len());
                header = &mut header[of_header..];
                // SAFETY: the call has initialised that much of the spare capacity.
                unsafe { buffer.set_len(filled + read - of_header) }
            }
            Err(_) => match io::Error::last_os_error() {
                cause if cause.kind() == io::ErrorKind::Interrupted => {}
                cause => return Err(cause),
            },
        }
    }
    Ok(())
}
