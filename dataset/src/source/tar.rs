//! WebDataset shards: tar files whose members are grouped into samples as the `webdataset` package does.

use std::io::{self, Read, Seek, SeekFrom};

use bytes::Bytes;
use feedmill_proto::v1::LabelMember;
use prost::Message;
use tokio::runtime::Handle;

use super::{Indexing, names, rules::missing_member, table::Table};
use crate::{
    Error, Result,
    error::show,
    manifest::{Entry, KEY_SEPARATOR, Notes, Part},
    storage::{Object, read_range},
    tar_header,
    tasks::blocking,
};

const LABEL_EXTENSIONS: [&str; 3] = ["cls", "label", "class"];
const LABEL_BYTES: u64 = 4096;
/// How much is read at a time: from disk little more than the headers, from a store enough to be
/// worth a request.
const DISK_WINDOW: u64 = 8 << 10;
const REMOTE_WINDOW: u64 = 4 << 20;

struct Member {
    /// All that follows the first dot of the file's name.
    extension: Vec<u8>,
    offset: u64,
    size: u64,
    header_hash: u32,
    /// The content, if this member is a label.
    label: Option<String>,
    /// Present if it is, so that a read can tell that the label is still the same.
    label_member: Option<LabelMember>,
}

struct Shard<'a> {
    job: &'a Indexing,
    object: &'a Object,
    /// Relative to the manifest's base.
    path: &'a [u8],
    table: Table,
}

pub(super) async fn index(job: Indexing, object: Object, base: usize) -> Result<Table> {
    let runtime = Handle::current();
    blocking(move || {
        let mut shard =
            Shard { job: &job, object: &object, path: &object.location[base..], table: Table::new(&object) };
        let window = Window { object: &object, runtime, position: 0, start: 0, bytes: Bytes::new() };
        // Our own errors pass through the `tar` crate inside I/O errors.
        shard.scan(window).map_err(|error| {
            error.downcast().unwrap_or_else(|cause| Error::BadTar {
                place: object.place(),
                cause: cause.to_string().escape_debug().take(200).collect(),
            })
        })?;
        object.check_file()?;
        Ok(shard.table)
    })
    .await
}

impl Shard<'_> {
    fn scan(&mut self, window: Window) -> io::Result<()> {
        let (mut key, mut members, mut end) = (Vec::new(), Vec::new(), 0u64);
        let mut archive = tar::Archive::new(window);
        // Shards joined with `cat` have an end marker between them.
        archive.set_ignore_zeros(true);
        for entry in archive.entries_with_seek()? {
            let mut entry = entry?;
            let (offset, size, name) =
                (entry.raw_file_position(), entry.size(), entry.path_bytes().into_owned());
            end = offset.saturating_add(size);
            let kind = entry.header().entry_type();
            let Some((member_key, extension)) =
                split_name(&name).filter(|_| kind.is_file() || kind.is_contiguous())
            else {
                continue;
            };
            if member_key != key {
                self.add_sample(&key, &mut members).map_err(io::Error::other)?;
                key = member_key.into();
            }
            let header_hash = tar_header::hash(entry.header().as_bytes());
            let (mut label, mut label_member) = (None, None);
            if self.is_label(extension) {
                let mut content = Vec::new();
                entry.by_ref().take(LABEL_BYTES).read_to_end(&mut content)?;
                let checksum = tar_header::checksum(header_hash, &content);
                label_member = Some(LabelMember { offset, size: content.len() as u32, checksum });
                let text = String::from_utf8(content).ok().filter(|_| size <= LABEL_BYTES);
                let problem =
                    || io::Error::other(self.bad_sample(&key, "has a label that is not a short text".into()));
                label = Some(text.ok_or_else(problem)?);
            }
            members.push(Member {
                extension: extension.into(),
                offset,
                size,
                header_hash,
                label,
                label_member,
            });
        }
        if end.saturating_add(2 * tar_header::SIZE) > self.object.size {
            return Err(io::Error::other("it ends before its end marker, so it is cut short"));
        }
        self.add_sample(&key, &mut members).map_err(io::Error::other)
    }

    fn is_label(&self, extension: &[u8]) -> bool {
        match self.job.dataset.label_field.as_str() {
            // An imported reader hands on every member as it is.
            "" if self
                .job
                .dataset
                .listing
                .as_ref()
                .is_some_and(|listing| !listing.files.is_empty() && listing.labels.is_empty()) =>
            {
                false
            }
            "" => names::is_one_of(extension, LABEL_EXTENSIONS),
            given => names::is_one_of(extension, given.split(';')),
        }
    }

    /// Takes all of `members`.
    fn add_sample(&mut self, key: &[u8], members: &mut Vec<Member>) -> Result<()> {
        if members.is_empty() {
            return Ok(());
        }
        members.sort_by_cached_key(|member| member.extension.to_ascii_lowercase());
        if let Some(pair) =
            members.windows(2).find(|pair| pair[0].extension.eq_ignore_ascii_case(&pair[1].extension))
        {
            return Err(self
                .bad_sample(key, format!("has two members named {}; remove one", show(&pair[0].extension))));
        }
        if let Some(listing) = &self.job.dataset.listing
            && let Some(missing) = missing_member(
                listing,
                &members.iter().map(|member| &member.extension[..]).collect::<Vec<_>>(),
            )
        {
            members.clear();
            return if listing.skips_incomplete {
                Ok(())
            } else {
                Err(self.bad_sample(key, format!("has no member {missing}")))
            };
        }
        let image = members.remove(self.find_image(key, members)?);
        let labelled = members.iter().position(|member| member.label.is_some());
        let labelled = labelled.map(|index| members.remove(index));
        let (label, label_member) =
            labelled.map_or((None, None), |member| (member.label, member.label_member));

        let mut parts = Vec::new();
        for Member { extension, offset, size, header_hash, .. } in
            [image].into_iter().chain(members.drain(..))
        {
            Part::Member { extension: &extension, offset, size, header_hash }.pack(&mut parts);
        }
        let path = [self.path, &[KEY_SEPARATOR], key].concat();
        self.table.push(
            Entry {
                path: &path,
                file_size: self.object.size,
                label: None,
                parts: &parts,
                version: self.object.listed.version,
                notes: &Notes { label_member, ..Notes::default() }.encode_to_vec(),
            },
            label.as_deref(),
        );
        self.job.tally.add(1)
    }

    fn find_image(&self, key: &[u8], members: &[Member]) -> Result<usize> {
        let all = |wanted: &dyn Fn(&[u8]) -> bool| -> Vec<_> {
            (0..members.len()).filter(|&index| wanted(&members[index].extension)).collect()
        };
        let found = match self.job.dataset.image_field.as_str() {
            // `jpg` goes before `mask.png`.
            "" => Some(all(&names::is_image_extension))
                .filter(|plain| !plain.is_empty())
                .unwrap_or_else(|| all(&names::is_image)),
            given => given
                .split(';')
                .flat_map(|choice| all(&|extension| names::is_one_of(extension, [choice])))
                .take(1)
                .collect(),
        };
        let listed = || members.iter().map(|member| show(&member.extension)).collect::<Vec<_>>().join(", ");
        match found[..] {
            [index] => Ok(index),
            [] => Err(self.bad_sample(key, format!("has no image among {}; set image_field, or keep each sample's members together with `tar --sort=name`", listed()))),
            _ => Err(self.bad_sample(key, format!("has several images among {}; choose one with image_field", listed()))),
        }
    }

    fn bad_sample(&self, key: &[u8], problem: String) -> Error {
        Error::BadTarSample { place: self.object.place(), key: show(key), problem }
    }
}

/// A member's key and extension, which part at the first dot of its last segment. `None` if it is not data.
fn split_name(name: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut segments = name.split(|&byte| byte == b'/');
    let top = segments.clone().next()?;
    if top.len() >= 4 && top.starts_with(b"__") && top.ends_with(b"__")
        || segments.clone().any(names::is_litter)
    {
        return None;
    }
    let file = segments.next_back()?;
    let dot = name.len() - file.len() + memchr::memchr(b'.', file).filter(|&dot| dot > 0)?;
    Some((&name[..dot], &name[dot + 1..]))
}

/// A buffered, blocking view of an object.
struct Window<'a> {
    object: &'a Object,
    runtime: Handle,
    position: u64,
    start: u64,
    bytes: Bytes,
}

impl Window<'_> {
    fn fetch(&self) -> Result<Bytes> {
        let range = |size: u64| self.position..self.object.size.min(self.position.saturating_add(size));
        let Some(file) = self.object.file() else {
            return self.runtime.block_on(self.object.read(range(REMOTE_WINDOW)));
        };
        let mut buffer = Vec::new();
        read_range(file, range(DISK_WINDOW), &mut buffer)
            .map_err(|cause| Error::read(&self.object.location, cause))?;
        Ok(buffer.into())
    }
}

impl Read for Window<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position >= self.object.size {
            return Ok(0);
        }
        if !(self.start..self.start + self.bytes.len() as u64).contains(&self.position) {
            (self.start, self.bytes) = (self.position, self.fetch().map_err(io::Error::other)?);
        }
        let read = (&self.bytes[(self.position - self.start) as usize..]).read(buffer)?;
        self.position += read as u64;
        Ok(read)
    }
}

impl Seek for Window<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
            SeekFrom::End(offset) => self.object.size.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
