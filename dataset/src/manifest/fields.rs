//! Which fields a dataset's samples have besides the image and the label, and what their bytes mean.

use std::collections::BTreeMap;

use feedmill_proto::v1::FieldKind;

use super::{Manifest, Part};
use crate::{Error, Result, error::show};

/// How many names an error offers.
const MOST_NAMED: usize = 32;

impl Manifest {
    /// Fails if no sample has the field, which can take a pass through all the rows.
    pub fn field_kind(&self, wanted: &str) -> Result<FieldKind> {
        let columns = self.header.columns.iter().skip(1);
        let mut seen: BTreeMap<_, _> = columns.map(|column| (column.name.clone(), column.kind())).collect();
        let mut cursor = self.rows.seek(0);
        while self.header.columns.is_empty()
            && !seen.contains_key(wanted)
            && let Some(entry) = cursor.next()
        {
            let (mut packed, mut is_image) = (entry.parts, true);
            while let Some(part) = Part::unpack(&mut packed) {
                let (name, kind) = match part {
                    Part::Inline { name, .. } => (show(name), FieldKind::Text),
                    Part::Member { .. } | Part::Absent if std::mem::take(&mut is_image) => continue,
                    Part::Member { extension, .. } => {
                        let name = show(extension).to_lowercase();
                        let kind = kind_of_member(&name);
                        (name, kind)
                    }
                    Part::Cell { .. } | Part::Absent => continue,
                };
                if seen.len() < MOST_NAMED || name == wanted {
                    seen.insert(name, kind);
                }
            }
        }
        let kind = seen.get(wanted).copied();
        kind.ok_or_else(|| Error::NoField { field: wanted.into(), fields: seen.into_keys().collect() })
    }
}

/// By its last extension, as the `webdataset` package decodes it.
fn kind_of_member(name: &str) -> FieldKind {
    match name.rsplit('.').next().unwrap_or_default() {
        "txt" | "text" | "transcript" => FieldKind::Text,
        "json" | "jsn" => FieldKind::Json,
        "cls" | "cls2" | "index" | "inx" | "id" => FieldKind::Integer,
        _ => FieldKind::Bytes,
    }
}
