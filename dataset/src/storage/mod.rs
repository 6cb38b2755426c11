//! One way to read ranges of a file, whether it is on disk or in an object store.

mod disk_cache;
mod remote;
mod stores;
mod version;

use std::{fs::File, io, ops::Range, os::fd::AsRawFd, sync::Arc};

use bytes::Bytes;
use futures::future::try_join_all;

pub(crate) use self::{
    disk_cache::DiskCache,
    remote::Remote,
    stores::Stores,
    version::{Listed, Stamp},
};
pub use self::{stores::StoreOptions, version::now};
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
    /// A read fails if the file is no longer this.
    pub listed: Listed,
    source: Source,
}

#[derive(Clone)]
enum Source {
    Disk(Arc<File>),
    /// It has a cache only if its version is exact.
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
                listed: Listed::exactly(Stamp::of_object(&meta).version),
                source: Source::Remote(remote, None),
            });
        }
        let access = access.clone();
        blocking(move || {
            let (file, size, stamp) = access.open_file(&location)?;
            Ok(Self {
                location,
                size,
                listed: Listed::exactly(stamp.version),
                source: Source::Disk(file.into()),
            })
        })
        .await
    }

    /// The file of a sample, as it was indexed.
    pub async fn of_sample(access: &Access, sample: &Sample, cache: Option<Arc<DiskCache>>) -> Result<Self> {
        let (location, size, mut listed) =
            (sample.location.clone(), sample.file_size, Listed::of_sample(sample));
        let source = if is_url(&location) {
            let remote = access.remote(&location)?;
            if let Some(cache) = cache.as_ref().filter(|_| listed.at != 0) {
                // A saved manifest does not know what the store holds now, so each job asks once.
                let ask = async {
                    let stamp = Stamp::of_object(&remote.head().await?);
                    check_version(&location, listed, stamp).map(|()| stamp.version)
                };
                listed = Listed::exactly(cache.version(&location, listed, ask).await?);
            }
            Source::Remote(remote, cache.filter(|_| listed.is_exact()))
        } else {
            let (access, location) = (access.clone(), location.clone());
            Source::Disk(blocking(move || open_unchanged(&access, &location, size, listed)).await?.into())
        };
        Ok(Self { location, size, listed, source })
    }

    /// Fails if a local file has been written since it was opened. A store's answers are checked as they come.
    pub fn check_file(&self) -> Result<()> {
        let Some(file) = self.file() else { return Ok(()) };
        let stat = rustix::fs::fstat(file).map_err(|cause| Error::read(&self.location, cause))?;
        check_version(&self.location, self.listed, Stamp::of_file(&stat))
    }

    /// Changes whenever the content does. `None` if nothing promises that.
    pub fn content_key(&self) -> Option<blake3::Hash> {
        /// Two writes within one step of a file system's clock get the same time.
        const CLOCK_STEP: i64 = 2_000_000;
        let written_at = match self.file() {
            Some(file) => Stamp::of_file(&rustix::fs::fstat(file).ok()?).written_at,
            None => 0,
        };
        (self.listed.is_exact() && written_at < now() - CLOCK_STEP).then(|| {
            blake3::keyed_hash(self.cache_key(&(0..self.size)).as_bytes(), &written_at.to_le_bytes())
        })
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
                let pieces = blocking(move || ranges.into_iter().map(read).collect()).await?;
                self.check_file()?;
                pieces
            }
            Source::Remote(remote, None) => self.fetch(remote, &ranges).await?.0,
            Source::Remote(remote, Some(cache)) => {
                let keys: Vec<_> = ranges.iter().map(|range| self.cache_key(range)).collect();
                let mut pieces = cache.get(keys.clone()).await?;
                let missing: Vec<_> = (0..ranges.len()).filter(|&index| pieces[index].is_none()).collect();
                let wanted: Vec<_> = missing.iter().map(|&index| ranges[index].clone()).collect();
                let (answers, is_exact) = self.fetch(remote, &wanted).await?;
                let mut fetched = Vec::new();
                for (index, piece) in missing.into_iter().zip(answers) {
                    check(index, &piece)?;
                    fetched.push((keys[index], pieces[index].insert(piece).clone()));
                }
                if is_exact {
                    cache.put(fetched).await?;
                }
                pieces.into_iter().flatten().collect()
            }
        };
        check_all(&pieces)?;
        Ok(pieces)
    }

    /// Also tells whether every answer named the listed version.
    async fn fetch(&self, remote: &Remote, ranges: &[Range<u64>]) -> Result<(Vec<Bytes>, bool)> {
        let spans = merge(ranges);
        let fetched = try_join_all(spans.iter().map(|span| self.fetch_span(remote, span.clone()))).await?;
        let cut = |range: &Range<u64>| {
            let index = spans.partition_point(|span| span.start <= range.start) - 1;
            let start = spans[index].start;
            fetched[index].0.slice((range.start - start) as usize..(range.end - start) as usize)
        };
        Ok((ranges.iter().map(cut).collect(), fetched.iter().all(|&(_, is_exact)| is_exact)))
    }

    async fn fetch_span(&self, remote: &Remote, span: Range<u64>) -> Result<(Bytes, bool)> {
        let get = |range| async move {
            let (bytes, stamp) = remote.get(range, self.size).await?;
            check_version(&self.location, self.listed, stamp)?;
            Ok::<_, Error>((bytes, stamp.version == self.listed.version))
        };
        if span == (0..self.size) || span.end - span.start <= REQUEST_BYTES {
            return get(span).await;
        }
        let starts = span.clone().step_by(REQUEST_BYTES as usize);
        let parts = starts.map(|start| get(start..span.end.min(start.saturating_add(REQUEST_BYTES))));
        let (parts, are_exact): (Vec<_>, Vec<_>) = try_join_all(parts).await?.into_iter().unzip();
        Ok((parts.concat().into(), !are_exact.contains(&false)))
    }

    fn cache_key(&self, range: &Range<u64>) -> blake3::Hash {
        let numbers = [self.size, self.listed.version, range.start, range.end].map(u64::to_le_bytes);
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

fn check_version(location: &[u8], listed: Listed, found: Stamp) -> Result<()> {
    if listed.admits(found) { Ok(()) } else { Err(Error::Rewritten { place: show(location) }) }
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

/// Opens a local file that must still be what was indexed.
pub(crate) fn open_unchanged(access: &Access, location: &[u8], indexed: u64, listed: Listed) -> Result<File> {
    match access.open_file(location)? {
        (file, found, stamp) if found == indexed => check_version(location, listed, stamp).map(|()| file),
        (_, found, _) => Err(Error::Resized { place: show(location), indexed, found }),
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
