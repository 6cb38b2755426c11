//! Hugging Face's `metadata.csv`, which lists the images of a folder with their labels and fields.
//!
//! It is the dataset where the folders would otherwise give wrong labels. Elsewhere the folder is read as by
//! `ImageFolder`, with a warning that points to the file.

use std::collections::HashMap;

use bytes::Bytes;

use super::{check_size, decode, layout::Layout};
use crate::{
    Dataset, Manifest, Result,
    source::{
        Indexing,
        folder::{Folder, Tree, join},
        names, warnings,
    },
    storage::Object,
    tasks::blocking,
};

const PATH_COLUMN: &str = "file_name";

/// `None` if the folders decide. `base` is the dataset's folder, with a slash at its end.
pub(in crate::source) async fn index(job: &Indexing, base: &[u8], tree: &Tree) -> Result<Option<Manifest>> {
    let classes = tree.classes();
    let is_one_class = classes.len() == 1;
    let covers_all = |folder: &&Folder| {
        folder.path.is_empty() && !classes.is_empty()
            || is_one_class && classes.contains_key(&folder.path[..])
    };
    let holders = tree
        .folders
        .iter()
        .filter(covers_all)
        .filter(|folder| folder.others.iter().any(|name| name == names::METADATA_CSV));
    let Some(folder) = holders.min_by_key(|folder| folder.path.len()) else { return Ok(None) };

    let list =
        Object::find(&job.access, [base, &join(&folder.path, names::METADATA_CSV)].concat().into()).await?;
    check_size(&list)?;
    let dataset = Dataset { image_field: PATH_COLUMN.into(), ..Dataset::clone(&job.dataset) };
    let job = Indexing { dataset: dataset.into(), ..job.clone() };
    let (bytes, dataset) = (list.read(0..list.size).await?, job.dataset.clone());
    if !blocking(move || Ok(overrules_folders(bytes, &dataset, is_one_class))).await? {
        return Ok(None);
    }
    let images: u64 = tree.folders.iter().map(|folder| folder.images.len()).sum();
    let manifest = super::index(&job, list, None).await?;
    let unlisted = images.checked_sub(manifest.len()).filter(|&count| count > 0);
    let warning = |count| {
        format!(
            "{}, as its metadata.csv does not list them",
            warnings::left_out(&job.dataset.location, count)
        )
    };
    Ok(Some(manifest.with_warnings(unlisted.map(warning))))
}

/// Whether the file is Hugging Face's and has labels, and the folders are no classes: there is one, or one holds several labels.
fn overrules_folders(bytes: Bytes, dataset: &Dataset, is_one_class: bool) -> bool {
    let Some(text) = decode(bytes).ok().filter(|text| text.contains(PATH_COLUMN)) else { return false };
    let Ok(layout) = Layout::detect(&text, dataset) else { return false };
    let mut labels = HashMap::new();
    layout.lines(&text).flatten().any(|line| {
        let folder = line.path.trim_start_matches("./").split(['/', '\\']).next().unwrap_or_default();
        let label = line.label.filter(|label| !label.is_empty());
        label.is_some_and(|label| {
            is_one_class || *labels.entry(folder.to_owned()).or_insert_with(|| label.clone()) != label
        })
    })
}
