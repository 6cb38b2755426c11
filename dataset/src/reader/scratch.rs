//! Keeps decoded Parquet columns on disk when memory has no room for them.
//!
//! The files have no names, so they go when the process does, however it ends. They take at most half of the
//! disk's free space, the oldest going first, and all go when none has been used for a while.

use std::{
    collections::VecDeque,
    env,
    fs::File,
    io::{self, BufWriter, Seek, Write},
    ops::Range,
    path::PathBuf,
    sync::{
        Arc, Once, Weak,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use parking_lot::Mutex;
use rustix::fs;

use crate::{parquet_file::Column, storage::read_range};

/// The room is shared among about so many files, each of which holds whole columns.
const FILES: u64 = 32;
const KEPT_IDLE: Duration = Duration::from_secs(600);

pub(super) struct Scratch {
    pub folder: PathBuf,
    most_bytes: u64,
    /// The oldest first, each with its size.
    files: Mutex<VecDeque<(Arc<File>, u64)>>,
    held: AtomicU64,
    was_used: AtomicBool,
    watch: Once,
}

/// One column of one row group. It lasts as long as its file.
pub(super) struct Kept {
    file: Weak<File>,
    /// Where each row's value lies. A null's range ends before it starts.
    values: Vec<Range<u64>>,
}

impl Scratch {
    pub fn new(folder: PathBuf, most_bytes: u64) -> Self {
        let (files, held, was_used) = Default::default();
        Self { folder, most_bytes, files, held, was_used, watch: Once::new() }
    }

    /// `/tmp` is often memory.
    pub fn usual_folder() -> PathBuf {
        env::var_os("TMPDIR").map_or("/var/tmp".into(), PathBuf::from)
    }

    /// The most that it may hold now.
    pub fn room(&self) -> u64 {
        let disk = fs::access(&self.folder, fs::Access::WRITE_OK).and_then(|()| fs::statvfs(&self.folder));
        let free = disk.map_or(0, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
        (free.saturating_add(self.held.load(Relaxed)) / 2).min(self.most_bytes)
    }

    /// Blocks.
    pub fn keep(self: &Arc<Self>, column: &Column) -> io::Result<Kept> {
        self.watch.call_once(|| drop(tokio::spawn(clear_when_idle(Arc::downgrade(self)))));
        self.was_used.store(true, Relaxed);
        let size: u64 = column.iter().flatten().map(|value| value.len() as u64).sum();
        let mut files = self.files.lock();
        let room = self.room();
        if size > room {
            return Err(io::ErrorKind::StorageFull.into());
        }
        while self.held.load(Relaxed) + size > room
            && let Some((_, oldest)) = files.pop_front()
        {
            self.held.fetch_sub(oldest, Relaxed);
        }
        if files.back().is_none_or(|(_, newest)| newest + size > room / FILES) {
            files.push_back((tempfile::tempfile_in(&self.folder)?.into(), 0));
        }
        let (file, file_size) = files.back_mut().expect("there is one now");
        *file_size += size;
        self.held.fetch_add(size, Relaxed);

        let mut writer = BufWriter::with_capacity(64 << 10, &**file);
        let (mut end, mut values) = (writer.stream_position()?, Vec::with_capacity(column.len()));
        for value in column {
            let (start, bytes) = (end, value.as_deref().unwrap_or_default());
            writer.write_all(bytes)?;
            end += bytes.len() as u64;
            values.push(if value.is_some() { start..end } else { u64::MAX..end });
        }
        writer.flush()?;
        Ok(Kept { file: Arc::downgrade(file), values })
    }

    /// The values of `rows`, which the column has, unless it has had to go. Blocks.
    pub fn read(&self, kept: &Kept, rows: &[usize]) -> io::Result<Option<Column>> {
        self.was_used.store(true, Relaxed);
        let Some(file) = kept.file.upgrade() else { return Ok(None) };
        let read = |range: &Range<u64>| {
            let mut value = Vec::new();
            read_range(&file, range.clone(), &mut value).map(|()| Bytes::from(value))
        };
        let ranges = rows.iter().map(|&row| Some(&kept.values[row]).filter(|range| range.start <= range.end));
        ranges.map(|range| range.map(read).transpose()).collect::<io::Result<_>>().map(Some)
    }
}

impl Kept {
    pub fn is_gone(&self) -> bool {
        self.file.strong_count() == 0
    }

    pub fn size(&self, row: usize) -> Option<u64> {
        self.values.get(row).map(|range| range.end.saturating_sub(range.start))
    }
}

async fn clear_when_idle(scratch: Weak<Scratch>) {
    loop {
        tokio::time::sleep(KEPT_IDLE).await;
        let Some(scratch) = scratch.upgrade() else { return };
        if !scratch.was_used.swap(false, Relaxed)
            && let Some(mut files) = scratch.files.try_lock()
        {
            scratch.held.store(0, Relaxed);
            let files = std::mem::take(&mut *files);
            // A file system takes a while to free large files.
            tokio::task::spawn_blocking(|| drop(files));
        }
    }
}
