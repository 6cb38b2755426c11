//! What a sample lacks of that which a job asks for. Such a sample is a bad one, like a broken image.

use std::collections::BTreeMap;

use feedmill_proto::v1::part::Place;

use crate::{Error, Manifest, Result, Sample, manifest::Part, sample_name};

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Gap {
    #[error("there was no such file when the dataset was listed")]
    File,
    #[error("the sample has no image")]
    Image,
    #[error("the sample has no label")]
    Label,
    #[error("the sample has no field {0:?}, and its output is not optional")]
    Field(String),
}

/// What each sample must have besides its image.
#[derive(Debug, Clone, Default)]
pub struct Required {
    pub label: bool,
    pub fields: Vec<String>,
}

impl Required {
    /// A label, if at least half of the samples have one.
    pub fn usual_in(manifest: &Manifest) -> Self {
        Self { label: 2 * manifest.labels().flatten().count() as u64 >= manifest.len(), fields: Vec::new() }
    }

    /// The first thing that `sample` lacks. `has_field` is asked by name.
    pub(crate) fn gap(&self, sample: &Sample, has_field: impl Fn(&str) -> bool) -> Option<Gap> {
        match sample.part.as_ref().and_then(|part| part.place.as_ref()) {
            Some(Place::Absent(key)) => Some(if key.is_empty() { Gap::File } else { Gap::Image }),
            // A sent image is in no file, and a pipeline made for training serves inference as it is.
            _ if sample.location.is_empty() => None,
            _ if self.label && sample.label.is_none() => Some(Gap::Label),
            _ => self.fields.iter().find(|name| !has_field(name)).cloned().map(Gap::Field),
        }
    }
}

impl Manifest {
    /// Fails if no sample has a label.
    pub fn check_labelled(&self) -> Result<()> {
        match self.labels().flatten().next() {
            Some(_) => Ok(()),
            None => Err(Error::NoLabels {
                name: sample_name(&self.sample(0)),
                warnings: self.warnings().to_vec(),
            }),
        }
    }

    /// The fields that only some samples lack, and how many do. Parquet's null cells are not seen.
    pub fn sparse_fields(&self) -> BTreeMap<String, u64> {
        let mut lacking = BTreeMap::new();
        for name in (0..self.len()).flat_map(|row| self.sample(row).fields.into_keys()) {
            *lacking.entry(name).or_insert(self.len()) -= 1;
        }
        lacking.retain(|_, count| *count > 0);
        lacking
    }

    /// How many samples have no image, and the first of them.
    pub(crate) fn absent_images(&self) -> Option<(u64, Sample)> {
        let (mut cursor, mut rows) = (self.rows().seek(0), 0..self.len());
        let is_absent = |mut parts: &[u8]| matches!(Part::unpack(&mut parts), Some(Part::Absent));
        let (mut count, mut first) = (0, None);
        while let Some((row, entry)) = rows.next().zip(cursor.next()) {
            if is_absent(entry.parts) {
                count += 1;
                first.get_or_insert(row);
            }
        }
        Some((count, self.sample(first?)))
    }
}
