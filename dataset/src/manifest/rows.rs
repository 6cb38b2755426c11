//! The rows of a manifest, packed the same way in memory and on disk.
//!
//! A row stores only the end of its path that differs from the row before, except that every
//! [`GROUP`]th row stands alone, so reading any row decodes at most that many. The manifest's digest
//! is taken over these bytes: changing the encoding would orphan every checkpoint.
//!
//! Each row's version and notes are packed beside them, since a copy of the dataset has other versions.

use std::ops::Range;

use bytes::Bytes;
use prost::encoding::{decode_varint, encode_varint};
use rayon::prelude::*;

const GROUP: u64 = 32;
/// How many rows one thread packs at a time. Whole groups pack alike whatever comes before them.
const RUN: u64 = 256 * GROUP;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Entry<'a> {
    /// Relative to the manifest's base, unless a list gave it whole.
    pub path: &'a [u8],
    pub file_size: u64,
    pub label: Option<i64>,
    /// Where the sample's fields are, if it is more than a whole file.
    pub parts: &'a [u8],
    /// That of its file, as in [`crate::Sample::version`].
    pub version: u64,
    /// Encoded [`super::Notes`].
    pub notes: &'a [u8],
}

/// Where a group of rows starts, among the rows and among their annexes.
type Start = (usize, usize);

#[derive(Default)]
pub(crate) struct RowsBuilder {
    packed: Vec<u8>,
    annexes: Vec<u8>,
    group_starts: Vec<Start>,
    len: u64,
    last_path: Vec<u8>,
    last_version: Option<u64>,
}

impl RowsBuilder {
    pub fn push(&mut self, entry: Entry) {
        if self.len.is_multiple_of(GROUP) {
            self.group_starts.push((self.packed.len(), self.annexes.len()));
            self.last_path.clear();
            self.last_version = None;
        }
        let shared = self.last_path.iter().zip(entry.path).take_while(|(last, new)| last == new).count();
        encode_varint(shared as u64, &mut self.packed);
        put_bytes(&entry.path[shared..], &mut self.packed);
        encode_varint(entry.file_size, &mut self.packed);
        encode_varint((entry.parts.len() as u64) << 1 | u64::from(entry.label.is_some()), &mut self.packed);
        self.packed.extend_from_slice(entry.parts);
        if let Some(label) = entry.label {
            encode_varint(label as u64, &mut self.packed);
        }
        let has_version = self.last_version.replace(entry.version) != Some(entry.version);
        encode_varint((entry.notes.len() as u64) << 1 | u64::from(has_version), &mut self.annexes);
        self.annexes.extend_from_slice(entry.notes);
        if has_version {
            self.annexes.extend(entry.version.to_le_bytes());
        }
        self.last_path.truncate(shared);
        self.last_path.extend_from_slice(&entry.path[shared..]);
        self.len += 1;
    }

    pub fn finish(mut self) -> Rows {
        self.packed.shrink_to_fit();
        self.annexes.shrink_to_fit();
        Rows {
            packed: self.packed.into(),
            annexes: self.annexes.into(),
            group_starts: self.group_starts,
            len: self.len,
        }
    }
}

#[derive(Default)]
pub(crate) struct Rows {
    packed: Bytes,
    /// Each row's version and notes. Empty if the first release saved the rows.
    annexes: Bytes,
    group_starts: Vec<Start>,
    len: u64,
}

impl Rows {
    /// `len` rows, of which `push` adds those that it is asked for.
    pub fn in_parallel(len: u64, push: impl Fn(Range<u64>, &mut RowsBuilder) + Sync) -> Self {
        let pack = |run: u64| {
            let mut rows = RowsBuilder::default();
            push(run * RUN..len.min((run + 1) * RUN), &mut rows);
            rows
        };
        let runs: Vec<_> = (0..len.div_ceil(RUN)).into_par_iter().map(pack).collect();
        let mut packed = Vec::with_capacity(runs.iter().map(|run| run.packed.len()).sum());
        let mut annexes = Vec::with_capacity(runs.iter().map(|run| run.annexes.len()).sum());
        let mut group_starts = Vec::new();
        for run in runs {
            group_starts.extend(
                run.group_starts.iter().map(|(row, annex)| (packed.len() + row, annexes.len() + annex)),
            );
            packed.extend(run.packed);
            annexes.extend(run.annexes);
        }
        Self { packed: packed.into(), annexes: annexes.into(), group_starts, len }
    }

    /// Takes rows from a file, unless one of them is malformed.
    pub fn from_packed(packed: Bytes, annexes: Bytes) -> Option<Self> {
        let (mut cursor, mut group_starts, mut len) = (Cursor::new(&packed, &annexes), Vec::new(), 0u64);
        while !cursor.rest.is_empty() {
            if len.is_multiple_of(GROUP) {
                group_starts.push((packed.len() - cursor.rest.len(), annexes.len() - cursor.annexes.len()));
                cursor.path.clear();
            }
            cursor.next()?;
            len += 1;
        }
        Some(Self { packed, annexes, group_starts, len })
    }

    pub fn packed(&self) -> &Bytes {
        &self.packed
    }

    pub fn annexes(&self) -> &Bytes {
        &self.annexes
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// A cursor whose next entry is `row`.
    pub fn seek(&self, row: u64) -> Cursor<'_> {
        let (start, annex) =
            self.group_starts.get((row / GROUP) as usize).copied().unwrap_or((self.packed.len(), 0));
        let mut cursor = Cursor::new(&self.packed[start..], &self.annexes[annex..]);
        for _ in 0..row % GROUP {
            cursor.next();
        }
        cursor
    }
}

pub(crate) struct Cursor<'a> {
    rest: &'a [u8],
    annexes: &'a [u8],
    path: Vec<u8>,
    version: u64,
}

impl<'a> Cursor<'a> {
    fn new(rest: &'a [u8], annexes: &'a [u8]) -> Self {
        Self { rest, annexes, path: Vec::new(), version: 0 }
    }

    pub fn next(&mut self) -> Option<Entry<'_>> {
        let rest = &mut self.rest;
        let shared = take_number(rest).filter(|&shared| shared <= self.path.len() as u64)?;
        self.path.truncate(shared as usize);
        self.path.extend_from_slice(take_bytes(rest)?);
        let file_size = take_number(rest)?;
        let parts_and_label = take_number(rest)?;
        let parts = rest.split_off(..(parts_and_label >> 1) as usize)?;
        let label = if parts_and_label & 1 == 1 { Some(take_number(rest)? as i64) } else { None };
        let notes_and_version = if self.annexes.is_empty() { 0 } else { take_number(&mut self.annexes)? };
        let notes = self.annexes.split_off(..(notes_and_version >> 1) as usize)?;
        if notes_and_version & 1 == 1 {
            self.version = u64::from_le_bytes(self.annexes.split_off(..8)?.try_into().ok()?);
        }
        Some(Entry { path: &self.path, file_size, label, parts, version: self.version, notes })
    }
}

pub(super) fn put_bytes(bytes: &[u8], packed: &mut Vec<u8>) {
    encode_varint(bytes.len() as u64, packed);
    packed.extend_from_slice(bytes);
}

pub(super) fn take_number(rest: &mut &[u8]) -> Option<u64> {
    decode_varint(rest).ok()
}

pub(super) fn take_bytes<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = take_number(rest)?;
    rest.split_off(..length as usize)
}
