//! Words for the files that a listing passes over although they may be data, and for classes that may be none.

use std::{cmp::Reverse, collections::BTreeMap};

use super::{
    folder::{Tree, join},
    names, splits,
};
use crate::{Dataset, Manifest, error::show, sample_name};

const MOST_EXTENSIONS: usize = 5;

/// Counts the `paths` by their extensions. `None` if there are none.
pub(super) fn other_extensions(place: &str, paths: impl IntoIterator<Item = Vec<u8>>) -> Option<String> {
    let (mut counts, mut first) = (BTreeMap::new(), None);
    for path in paths {
        let path = show(&path);
        let extension = path.rsplit_once('.').map(|(_, end)| end).filter(|end| !end.contains('/'));
        let kind =
            extension.map_or("without one".into(), |end| format!(".{}", end.to_lowercase().escape_debug()));
        *counts.entry(kind).or_insert(0) += 1;
        first.get_or_insert(path);
    }
    let (first, total) = (first?, counts.values().sum());
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(_, count)| Reverse(count));
    let kinds: Vec<_> =
        counts.iter().take(MOST_EXTENSIONS).map(|(kind, count)| format!("{count} {kind}")).collect();
    Some(format!(
        "{} for the extension ({}), such as {first:?}; a list can name images whatever their extension",
        left_out(place, total),
        kinds.join(", ")
    ))
}

/// The start of a warning, which its cause follows.
pub(super) fn left_out(place: &str, count: u64) -> String {
    match count {
        1 => format!("1 file of {place} is left out"),
        _ => format!("{count} files of {place} are left out"),
    }
}

/// For a tree that is read as `ImageFolder` reads it.
pub(super) fn about_images(tree: &Tree, dataset: &Dataset) -> Vec<String> {
    let (place, classes) = (&dataset.location, tree.classes());
    let others =
        || tree.folders.iter().flat_map(|folder| folder.others.iter().map(move |name| (folder, name)));
    // What lies beside class folders is mostly what they were made from.
    let unread = others()
        .filter(|(folder, name)| !names::is_table(name) && (classes.is_empty() || !folder.path.is_empty()));
    let unread = other_extensions(place, unread.map(|(folder, name)| join(&folder.path, name)));

    let top = tree
        .folders
        .iter()
        .find(|folder| folder.path.is_empty() && folder.images.len() > 0 && !classes.is_empty());
    let beside = top.map(|top| {
        format!("{}, as images beside the class folders have no class", left_out(place, top.images.len()))
    });

    let table = others().find(|(folder, name)| {
        names::is_metadata(name) || classes.len() == 1 && folder.path.is_empty() && names::is_table(name)
    });
    let table = table.map(|(folder, name)| {
        format!(
            "{:?} in {place} is not read; to use its labels and fields, name it as the dataset, saved as CSV",
            show(&join(&folder.path, name))
        )
    });

    let doubt = splits::doubt_about(&classes).filter(|_| dataset.class_map.is_empty()).map(|doubt| {
        format!("{place} {doubt}; name the folder that holds the classes of one split, or confirm these with a class map")
    });
    [unread, beside, table, doubt].into_iter().flatten().collect()
}

/// Adds a warning if some samples have no image, so that a job that will fail at them says so at its start.
pub(super) fn count_absent(manifest: Manifest) -> Manifest {
    let warning = manifest.absent_images().map(|(count, first)| {
        format!(
            "{count} of {} samples have no image, such as {:?}; a job fails at such a sample unless it skips bad ones",
            manifest.len(),
            sample_name(&first)
        )
    });
    manifest.with_warnings(warning)
}
