//! The flags that say how a dataset is read, and the file that holds a class map.

use std::{
    collections::BTreeMap,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use feedmill_client::Dataset;

use crate::dataset_location;

const CLASS_MAP_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
pub(crate) struct DatasetArgs {
    /// The label of each class: a JSON object, or the names in order as a JSON list or one to a line
    #[arg(long, value_name = "FILE")]
    class_map: Option<PathBuf>,
    /// The column or shard member that holds the image [default: image, or the member that is one]
    #[arg(long, value_name = "NAME")]
    image_field: Option<String>,
    /// The column or shard member that holds the label [default: label or cls]
    #[arg(long, value_name = "NAME")]
    label_field: Option<String>,
}

impl DatasetArgs {
    pub fn at(&self, data: &Path) -> anyhow::Result<Dataset> {
        let read = |path: &Path| {
            read_class_map(path).with_context(|| format!("cannot use the class map {}", path.display()))
        };
        Ok(Dataset {
            location: dataset_location(data)?,
            class_map: self.class_map.as_deref().map(read).transpose()?.unwrap_or_default(),
            image_field: self.image_field.clone().unwrap_or_default(),
            label_field: self.label_field.clone().unwrap_or_default(),
            ..Dataset::default()
        })
    }
}

fn read_class_map(path: &Path) -> anyhow::Result<BTreeMap<String, i64>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(CLASS_MAP_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= CLASS_MAP_BYTES, "it has more than {CLASS_MAP_BYTES} bytes");
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!malformed, "it is not UTF-8; save it as that");
    let classes = match text.trim_start().chars().next() {
        Some('{') => serde_json::from_str(&text).context(r#"write it like {"cat": 0, "dog": 1}"#)?,
        Some('[') => counted(serde_json::from_str(&text).context(r#"write it like ["cat", "dog"]"#)?)?,
        _ => {
            let lines = text.split(['\r', '\n']).map(str::trim).filter(|line| !line.is_empty());
            counted(lines.map(Into::into).collect())?
        }
    };
    ensure!(!classes.is_empty(), "it names no class");
    Ok(classes)
}

fn counted(names: Vec<String>) -> anyhow::Result<BTreeMap<String, i64>> {
    let mut classes = BTreeMap::new();
    for (name, label) in names.into_iter().zip(0..) {
        if let Some(first) = classes.insert(name.clone(), label) {
            bail!("{name:?} is both class {first} and class {label}; list each name once");
        }
    }
    Ok(classes)
}
