//! The flags that say how a dataset is read.

mod class_map;

use std::path::{Path, PathBuf};

use anyhow::Context;
use feedmill_client::Dataset;

use crate::dataset_location;

#[derive(clap::Args)]
pub(crate) struct DatasetArgs {
    /// The label of each class: a JSON object, or the names in order as a JSON list or one to a line
    #[arg(long, value_name = "FILE")]
    class_map: Option<PathBuf>,
    /// The column or shard member that holds the image [default: image, or the member that is one]
    #[arg(long, value_name = "NAME")]
    image_field: Option<String>,
    /// The column or shard member that holds the label, or a key in a JSON member, as in json.label [default: label or cls]
    #[arg(long, value_name = "NAME")]
    label_field: Option<String>,
}

impl DatasetArgs {
    pub fn at(&self, data: &Path) -> anyhow::Result<Dataset> {
        let read = |path: &Path| {
            class_map::read(path).with_context(|| format!("cannot use the class map {}", path.display()))
        };
        let classes = self.class_map.as_deref().map(read).transpose()?.unwrap_or_default();
        Ok(Dataset {
            location: dataset_location(data)?,
            class_map: classes.labels,
            possible_title: classes.possible_title,
            image_field: self.image_field.clone().unwrap_or_default(),
            label_field: self.label_field.clone().unwrap_or_default(),
            ..Dataset::default()
        })
    }
}
