//! Lists a dataset as DALI's or rocAL's reader would, for a pipeline that was imported from them.

use std::collections::HashMap;

use tokio::runtime::Handle;

use super::{
    Indexing, classes,
    folder::{Folder, Tree, join},
    list,
    look_up::{CHUNK, Files},
    names, pattern, warnings,
};
use crate::{
    Dataset, Error, Listing, Manifest, Result,
    error::show,
    manifest::{Entry, Header, RowsBuilder, locate},
    storage::Object,
    tasks::in_parallel,
};

fn is_selected(name: &[u8], patterns: &[String], matches_case: bool) -> bool {
    patterns.iter().any(|pattern| match matches_case {
        true => pattern::matches(pattern.as_bytes(), name),
        false => pattern::matches(pattern.to_ascii_lowercase().as_bytes(), &name.to_ascii_lowercase()),
    })
}

impl Indexing {
    /// Whether a file in a folder is a sample.
    pub(super) fn is_image(&self, name: &[u8]) -> bool {
        match self.dataset.listing.as_ref().filter(|listing| !listing.file_patterns.is_empty()) {
            Some(listing) => is_selected(name, &listing.file_patterns, listing.matches_case),
            None => names::is_image(name),
        }
    }

    /// Those libraries give every folder at the top a label, whatever its name.
    pub(super) fn is_litter(&self, name: &[u8], is_top_folder: bool) -> bool {
        names::is_litter(name) && !(is_top_folder && self.dataset.listing.is_some())
    }

    /// The dataset, if the listing names its files. `base` is its folder, with a slash at the end.
    pub(super) async fn index_named(&self, base: &[u8]) -> Result<Option<Manifest>> {
        let Some(listing) = &self.dataset.listing else { return Ok(None) };
        let files: Vec<_> = listing.files.iter().map(|file| locate(base, file.as_bytes())).collect();
        Ok(Some(match () {
            _ if !listing.labels.is_empty() => self.index_labelled(base, listing).await?,
            _ if !files.is_empty() => self.index_tars(files).await?,
            _ if !listing.list.is_empty() && listing.rules == "dali" => {
                list::index(self, self.list_of(listing).await?, Some(base.into())).await?
            }
            _ => return Ok(None),
        }))
    }

    async fn list_of(&self, listing: &Listing) -> Result<Object> {
        let list = Object::find(&self.access, self.whole(&listing.list)?.into()).await?;
        list::check_size(&list).map(|()| list)
    }

    async fn index_labelled(&self, base: &[u8], listing: &Listing) -> Result<Manifest> {
        let (job, base, listing, runtime) = (self.clone(), base.to_vec(), listing.clone(), Handle::current());
        in_parallel(move || {
            let files = Files::new(&job, runtime, &base);
            let (mut rows, mut labels) = (RowsBuilder::default(), listing.labels.into_iter());
            let path = |file: &String| file.as_bytes().to_vec();
            for chunk in listing.files.chunks(CHUNK) {
                for file in files.look_up(chunk, |file| Some(path(file)), |file| files.find(path(file))) {
                    rows.push(Entry { label: labels.next(), ..file?.entry([], &mut Vec::new()) });
                }
                job.tally.add(chunk.len())?;
            }
            Ok(warnings::count_absent(Manifest::new(Header { base, ..Header::default() }, rows.finish())))
        })
        .await
    }

    /// The images directly in the tree's top folders.
    pub(super) async fn index_classes(&self, base: Vec<u8>, tree: Tree) -> Result<Manifest> {
        let listing = self.dataset.listing.clone().unwrap_or_default();
        let listed = if listing.list.is_empty() {
            None
        } else {
            Some(list::labels_by_name(self, self.list_of(&listing).await?).await?)
        };
        let dataset = self.dataset.clone();
        in_parallel(move || label_classes(base, tree, &dataset, &listing, listed)).await
    }
}

fn label_classes(
    base: Vec<u8>,
    mut tree: Tree,
    dataset: &Dataset,
    listing: &Listing,
    listed: Option<HashMap<Vec<u8>, i64>>,
) -> Result<Manifest> {
    let is_class = |folder: &Folder| {
        !folder.path.contains(&b'/')
            && (listing.folder_patterns.is_empty()
                || is_selected(&folder.path, &listing.folder_patterns, listing.matches_case))
    };
    let top = tree.folders.extract_if(.., |folder| folder.path.is_empty()).next();
    let mut folders: Vec<_> = tree.folders.into_iter().filter(is_class).collect();
    folders.sort_by(|a, b| a.path.cmp(&b.path));
    let (mut labels, mut classes) =
        classes::label(folders.iter().map(|folder| show(&folder.path)).collect(), dataset)?;
    if let Some(top) = top.filter(|top| listing.rules == "rocal" && top.images.len() > 0) {
        // What rocAL then reads depends on how the names sort.
        if folders.iter().any(|folder| folder.images.len() > 0) {
            return Err(Error::MixedFolder {
                place: dataset.location.clone(),
                what: "both images and folders of images",
            });
        }
        (folders, labels, classes) = (vec![top], vec![0], Vec::new());
    }

    let mut rows = RowsBuilder::default();
    for (folder, label) in folders.iter().zip(labels) {
        let mut images = folder.images.seek(0);
        while let Some(image) = images.next() {
            if let Some(label) = listed.as_ref().map_or(Some(label), |listed| listed.get(image.path).copied())
            {
                rows.push(Entry { path: &join(&folder.path, image.path), label: Some(label), ..image });
            }
        }
    }
    let classes = if listed.is_some() { Vec::new() } else { classes };
    Ok(Manifest::new(Header { base, classes, ..Header::default() }, rows.finish()))
}

/// The first of the listing's members that a sample with these extensions lacks.
pub(super) fn missing_member<'a>(listing: &'a Listing, extensions: &[&[u8]]) -> Option<&'a str> {
    let has = |wanted: &str| {
        extensions
            .iter()
            .any(|own| *own == wanted.as_bytes() || !listing.matches_case && names::is_one_of(own, [wanted]))
    };
    listing.members.iter().map(String::as_str).find(|choices| !choices.split(';').any(has))
}
