//! WebDataset shards: tar files whose members are grouped into samples as the `webdataset` package does.

use std::{
    collections::HashSet,
    io::{self, Read, Seek, SeekFrom},
};

use bytes::Bytes;
use feedmill_proto::v1::LabelMember;
use prost::Message;
use tokio::runtime::Handle;

use super::{Indexing, names, rules::missing_member, table::Table, tar_label::LabelIn};
use crate::{
    Error, Manifest, Result,
    error::show,
    manifest::{Entry, KEY_SEPARATOR, Notes, Part},
    sample_name,
    storage::{Object, read_range},
    tar_header,
    tasks::blocking,
};

/// Formats that are decoded, under names that `ImageFolder` does not know.
const RARE_EXTENSIONS: [&str; 4] = ["jfif", "jpe", "pnm", "pbm"];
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
    label: Option<Label>,
}

struct Label {
    text: String,
    /// By which a read can tell that the label is still the same.
    member: LabelMember,
    /// Otherwise the member is a field too.
    is_whole_member: bool,
}

struct Shard<'a> {
    job: &'a Indexing,
    object: &'a Object,
    /// Relative to the manifest's base.
    path: &'a [u8],
    table: Table,
    /// Where the last whole member ends.
    end: u64,
    /// The keys of the samples that have an image, and of those that have none.
    pictured: HashSet<Vec<u8>>,
    imageless: Vec<Vec<u8>>,
}

impl Indexing {
    pub(super) async fn index_tars(&self, files: Vec<Vec<u8>>) -> Result<Manifest> {
        let (manifest, dataset) = (self.each_file(files, index).await?, self.dataset.clone());
        blocking(move || {
            if let Some((_, first)) = manifest.absent_images().filter(|&(count, _)| count == manifest.len()) {
                return Err(Error::NoImages {
                    name: sample_name(&first),
                    members: first.fields.into_keys().collect(),
                });
            }
            let (place, field) = (&dataset.location, &dataset.label_field);
            let is_unfound = !field.is_empty() && manifest.labels().all(|label| label.is_none());
            let warning = is_unfound.then(|| format!("no sample of {place} has the label_field {field:?}"));
            Ok(manifest.with_warnings(warning))
        })
        .await
    }
}

async fn index(job: Indexing, object: Object, base: usize) -> Result<Table> {
    let runtime = Handle::current();
    blocking(move || {
        let mut shard = Shard {
            job: &job,
            object: &object,
            path: &object.location[base..],
            table: Table::new(&object),
            end: 0,
            pictured: HashSet::new(),
            imageless: Vec::new(),
        };
        let window =
            Window { object: &object, runtime: runtime.clone(), position: 0, start: 0, bytes: Bytes::new() };
        if let Err(error) = shard.scan(window) {
            // Our own errors pass through the `tar` crate inside I/O errors. Its own would quote the file, whatever that is.
            return Err(match (error.downcast(), object.place()) {
                (Ok(ours), _) => ours,
                (Err(_), place) => match names::packed_format(&runtime.block_on(object.read_start())?) {
                    Some(format) => Error::Packed { place, format },
                    None => Error::BadTar { place, offset: shard.end.min(object.size) },
                },
            });
        }
        if let Some(key) = shard.imageless.iter().find(|key| shard.pictured.contains(*key)) {
            let problem =
                "has members with no image next to them; keep each sample's together with `tar --sort=name`";
            return Err(shard.bad_sample(key, problem.into()));
        }
        object.check_file()?;
        Ok(shard.table)
    })
    .await
}

impl Shard<'_> {
    fn scan(&mut self, window: Window) -> io::Result<()> {
        let (mut key, mut members) = (Vec::new(), Vec::new());
        let mut archive = tar::Archive::new(window);
        // Shards joined with `cat` have an end marker between them.
        archive.set_ignore_zeros(true);
        for entry in archive.entries_with_seek()? {
            let mut entry = entry?;
            let (offset, size, name) =
                (entry.raw_file_position(), entry.size(), entry.path_bytes().into_owned());
            self.end = offset.saturating_add(size);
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
            let mut label = None;
            if let Some(holder) = LabelIn::member(extension, &self.job.dataset) {
                let mut content = Vec::new();
                entry.by_ref().take(holder.most_bytes() + 1).read_to_end(&mut content)?;
                let text = holder
                    .read(&content)
                    .map_err(|problem| io::Error::other(self.bad_sample(&key, problem)))?;
                let checksum = tar_header::checksum(header_hash, &content);
                let member = LabelMember { offset, size: content.len() as u32, checksum };
                label = text.map(|text| Label { text, member, is_whole_member: holder == LabelIn::Text });
            }
            members.push(Member { extension: extension.into(), offset, size, header_hash, label });
        }
        if self.end.saturating_add(2 * tar_header::SIZE) > self.object.size {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.add_sample(&key, &mut members).map_err(io::Error::other)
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
        let is_document = key.rsplit(|&byte| byte == b'/').next().is_some_and(names::is_document);
        if is_document && matches!(self.find_image(key, members), Ok(None)) {
            members.clear();
            return Ok(());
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
        let image = self.find_image(key, members)?.map(|index| members.remove(index));
        let labelled =
            members.iter_mut().enumerate().find_map(|(index, member)| Some((index, member.label.take()?)));
        if let Some((index, _)) = labelled.as_ref().filter(|(_, label)| label.is_whole_member) {
            members.remove(*index);
        }
        let (label, label_member) = labelled.map(|(_, label)| (label.text, label.member)).unzip();

        let mut parts = Vec::new();
        if image.is_some() {
            self.pictured.insert(key.into());
        } else {
            self.imageless.push(key.into());
            Part::Absent.pack(&mut parts);
        }
        for Member { extension, offset, size, header_hash, .. } in image.into_iter().chain(members.drain(..))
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

    fn find_image(&self, key: &[u8], members: &[Member]) -> Result<Option<usize>> {
        let all = |wanted: &dyn Fn(&[u8]) -> bool| -> Vec<_> {
            (0..members.len()).filter(|&index| wanted(&members[index].extension)).collect()
        };
        let found = match self.job.dataset.image_field.as_str() {
            // `jpg` goes before `mask.png`.
            "" => {
                let kinds: [fn(&[u8]) -> bool; 3] =
                    [names::is_image_extension, names::is_image, |extension| {
                        names::is_one_of(extension, RARE_EXTENSIONS)
                    }];
                kinds.iter().map(|kind| all(kind)).find(|found| !found.is_empty()).unwrap_or_default()
            }
            given => given
                .split(';')
                .flat_map(|choice| all(&|extension| names::is_one_of(extension, [choice])))
                .take(1)
                .collect(),
        };
        let listed = || members.iter().map(|member| show(&member.extension)).collect::<Vec<_>>().join(", ");
        match found[..] {
            [index] => Ok(Some(index)),
            [] => Ok(None),
            _ => Err(self.bad_sample(
                key,
                format!("has several images among {}; choose one with image_field", listed()),
            )),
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
