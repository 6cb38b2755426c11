//! What a tree of folders holds: classes in the order of torchvision's `ImageFolder`, unlabelled
//! images, or shards.

use std::collections::HashSet;

use super::{
    classes, names,
    splits::{self, Classes},
    warnings,
};
use crate::{
    Dataset, Error, Manifest, Result,
    error::show,
    is_url,
    manifest::{Entry, Header, Rows, locate},
};

/// The files directly in one folder. One whose key has a doubled slash has its whole URL in place of a name.
pub(super) struct Folder {
    /// Relative to the dataset, without a slash at either end.
    pub path: Vec<u8>,
    /// Sorted, and packed at once so that a huge tree never lies in memory name by name.
    pub images: Rows,
    /// The sorted names of shards, and of the other files that a listing notes.
    pub others: Vec<Vec<u8>>,
}

pub(super) struct Tree {
    /// In any order.
    pub folders: Vec<Folder>,
    /// About the files that could not be listed.
    pub warning: Option<String>,
}

pub(super) enum Content {
    Images(Box<Manifest>),
    Shards { locations: Vec<Vec<u8>>, warning: Option<String> },
}

impl Folder {
    fn class(&self) -> &[u8] {
        self.path.split(|&byte| byte == b'/').next().unwrap_or_default()
    }
}

impl Tree {
    pub fn classes(&self) -> Classes<'_> {
        let mut classes = Classes::new();
        for folder in self.folders.iter().filter(|folder| !folder.path.is_empty() && folder.images.len() > 0)
        {
            classes.entry(folder.class()).or_default().extend(folder.path.split(|&byte| byte == b'/').nth(1));
        }
        classes
    }

    /// Fails if the top folders are splits, unless a class map says what they are.
    pub fn check_classes(&self, dataset: &Dataset) -> Result<()> {
        let classes = self.classes();
        if dataset.class_map.is_empty() && splits::are_splits(&classes) {
            let folders = classes.into_keys().map(show).collect();
            return Err(Error::SplitsAsClasses { place: dataset.location.clone(), folders });
        }
        Ok(())
    }

    /// `base` is the dataset's folder, with a slash at its end.
    pub fn content(mut self, base: Vec<u8>, dataset: &Dataset) -> Result<Content> {
        self.folders.sort_by(|a, b| {
            names::python_order(a.class(), b.class()).then_with(|| names::python_order(&a.path, &b.path))
        });
        let folders = &self.folders;
        let (top, nested) = folders.split_at(folders.partition_point(|folder| folder.path.is_empty()));
        let (groups, empty): (Vec<_>, Vec<_>) =
            nested.chunk_by(|a, b| a.class() == b.class()).partition(|group| has_images(group));

        // Archives beside real class folders are what those were unpacked from.
        let has =
            |kind: fn(&[u8]) -> bool| folders.iter().flat_map(|folder| &folder.others).any(|name| kind(name));
        if groups.len() < 2 && has(names::is_shard) || !has_images(folders) && has(names::is_packed) {
            return shards(&base, folders, dataset);
        }
        // Counting an empty class or not shifts the labels after it, and only the user knows which is right.
        if let Some(group) = empty.iter().find(|group| !group[0].path.starts_with(b"."))
            && !groups.is_empty()
            && dataset.class_map.is_empty()
        {
            return Err(Error::EmptyClass { place: show(&[&base, group[0].class()].concat()) });
        }
        let (labels, classes) =
            classes::label(groups.iter().map(|group| show(group[0].class())).collect(), dataset)?;
        let mut labelled: Vec<_> = groups.into_iter().zip(labels.into_iter().map(Some)).collect();
        if labelled.is_empty() {
            labelled.push((top, None));
        }

        let labelled: Vec<_> = labelled
            .into_iter()
            .flat_map(|(group, label)| group.iter().map(move |folder| (folder, label)))
            .collect();
        let rows = pack(&labelled);
        let header =
            Header { base, classes, warnings: warnings::about_images(&self, dataset), ..Header::default() };
        Ok(Content::Images(Manifest::new(header, rows).into()))
    }
}

/// The images of all the folders, one after another.
fn pack(folders: &[(&Folder, Option<i64>)]) -> Rows {
    let mut starts = vec![0];
    for (index, (folder, _)) in folders.iter().enumerate() {
        starts.push(starts[index] + folder.images.len());
    }
    Rows::in_parallel(starts[folders.len()], |wanted, rows| {
        let (first, mut path) = (starts.partition_point(|&start| start <= wanted.start) - 1, Vec::new());
        for (&(folder, label), &start) in
            folders[first..].iter().zip(&starts[first..]).take_while(|(_, start)| **start < wanted.end)
        {
            let from = wanted.start.max(start);
            let (mut images, mut left) = (folder.images.seek(from - start), from..wanted.end);
            while let Some((_, image)) = left.next().zip(images.next()) {
                join_into(&mut path, &folder.path, image.path);
                rows.push(Entry { path: &path, label, ..image });
            }
        }
    })
}

fn has_images(folders: &[Folder]) -> bool {
    folders.iter().any(|folder| folder.images.len() > 0)
}

fn shards(base: &[u8], folders: &[Folder], dataset: &Dataset) -> Result<Content> {
    let place = dataset.location.clone();
    if has_images(folders) {
        return Err(Error::MixedFolder { place, what: "both images and shards" });
    }
    let paths = folders.iter().flat_map(|folder| folder.others.iter().map(|name| join(&folder.path, name)));
    let (shards, mut others): (Vec<_>, Vec<_>) = paths.partition(|path| names::is_shard(path));
    let relative: Vec<_> =
        shards.iter().map(|path| path.strip_prefix(base).unwrap_or(path).to_vec()).collect();
    if let Some(pair) = splits::among_shards(&relative) {
        return Err(Error::MixedSplits { place, shards: pair.map(show) });
    }

    // An archive beside the shard that came out of it is no loss. One that is numbered like the shards is.
    let stems: HashSet<_> = shards.iter().map(|path| stem(path)).collect();
    others.retain(|path| !(names::is_table(path) || stems.contains(stem(path))));
    let unnumbered = |stem: &[u8]| Vec::from_iter(stem.iter().copied().filter(|byte| !byte.is_ascii_digit()));
    let series: HashSet<_> = stems.iter().map(|stem| unnumbered(stem)).collect();
    let is_due = |path: &[u8]| shards.is_empty() || series.contains(&unnumbered(stem(path)));
    if let Some(packed) = others.iter().find(|path| names::is_packed(path) && is_due(path)) {
        return Err(Error::Packed { place: show(&locate(base, packed)), format: "compressed" });
    }
    let locations = shards.iter().map(|path| locate(base, path)).collect();
    Ok(Content::Shards { locations, warning: warnings::other_extensions(&place, others) })
}

/// A path without the extensions of shards and archives.
fn stem(mut path: &[u8]) -> &[u8] {
    while names::is_shard(path) || names::is_packed(path) {
        path = &path[..memchr::memrchr(b'.', path).unwrap_or_default()];
    }
    path
}

pub(super) fn join(folder: &[u8], name: &[u8]) -> Vec<u8> {
    let mut path = Vec::new();
    join_into(&mut path, folder, name);
    path
}

fn join_into(path: &mut Vec<u8>, folder: &[u8], name: &[u8]) {
    path.clear();
    if !folder.is_empty() && !is_url(name) {
        path.extend_from_slice(folder);
        path.push(b'/');
    }
    path.extend_from_slice(name);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::RowsBuilder;

    #[test]
    fn rows_packed_in_parallel_have_the_bytes_of_rows_packed_in_turn() {
        let mut expected = RowsBuilder::default();
        let folders = [0, 8192, 0, 5, 20_000, 0, 31, 0].map(|count: u64| {
            let (path, mut images) = (format!("class {count}").into_bytes(), RowsBuilder::default());
            for file_size in 0..count {
                let name = format!("{file_size:06}.jpg").into_bytes();
                images.push(Entry { path: &name, file_size, ..Entry::default() });
                expected.push(Entry {
                    path: &join(&path, &name),
                    file_size,
                    label: Some(count as i64),
                    ..Entry::default()
                });
            }
            Folder { path, images: images.finish(), others: Vec::new() }
        });
        let rows = pack(&folders.each_ref().map(|folder| (folder, Some(folder.images.len() as i64))));
        let expected = expected.finish();
        assert!(rows.packed() == expected.packed());
        assert!((0..rows.len()).step_by(97).all(|row| rows.seek(row).next() == expected.seek(row).next()));
    }
}
