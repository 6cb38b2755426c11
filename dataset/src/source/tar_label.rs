//! Finds the label of a shard's sample: a member's whole text, or one value of a JSON member.

use serde_json::Value;

use super::names;
use crate::Dataset;

const LABEL_EXTENSIONS: [&str; 3] = ["cls", "label", "class"];
const TEXT_BYTES: u64 = 4096;
const JSON_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum LabelIn<'a> {
    Text,
    /// Under this key. Dots lead into nested objects.
    Json(&'a str),
}

impl<'a> LabelIn<'a> {
    /// `None` if the members with this extension hold no label.
    pub fn member(extension: &[u8], dataset: &'a Dataset) -> Option<Self> {
        if dataset.label_field.is_empty() {
            // An imported reader hands on every member as it is.
            let is_imported = dataset
                .listing
                .as_ref()
                .is_some_and(|listing| !listing.files.is_empty() && listing.labels.is_empty());
            return (!is_imported && names::is_one_of(extension, LABEL_EXTENSIONS)).then_some(Self::Text);
        }
        dataset.label_field.split(';').find_map(|choice| {
            let (member, rest) = choice.split_at_checked(extension.len())?;
            match rest.strip_prefix('.') {
                _ if !names::is_one_of(extension, [member]) => None,
                Some(key) => is_json(member).then_some(Self::Json(key)),
                None => rest.is_empty().then_some(Self::Text),
            }
        })
    }

    pub fn most_bytes(self) -> u64 {
        if self == Self::Text { TEXT_BYTES } else { JSON_BYTES }
    }

    /// The label in a member's `content`, or what is wrong with the sample.
    pub fn read(self, content: &[u8]) -> Result<Option<String>, String> {
        let fits = content.len() as u64 <= self.most_bytes();
        match self {
            Self::Text => {
                let text = str::from_utf8(content).ok().filter(|_| fits);
                Ok(Some(text.ok_or("has a label that is not a short text")?.into()))
            }
            Self::Json(key) if fits => value_of(key, content),
            Self::Json(_) => {
                Err(format!("has more than {JSON_BYTES} bytes of JSON; put its label in a cls member"))
            }
        }
    }
}

fn value_of(key: &str, content: &[u8]) -> Result<Option<String>, String> {
    // Damaged JSON leaves one sample without a label, which must not stop the others.
    let json: Value = serde_json::from_str(&encoding_rs::UTF_8.decode(content).0).unwrap_or_default();
    match json.get(key).unwrap_or_else(|| key.split('.').fold(&json, |object, key| &object[key])) {
        Value::Null => Ok(None),
        Value::Bool(flag) => Ok(Some(u8::from(*flag).to_string())),
        Value::Number(number) => Ok(Some(number.to_string())),
        Value::String(name) => Ok(Some(name.clone())),
        Value::Array(_) | Value::Object(_) => Err(format!(
            "has several values under {key:?}; set label_field to a key that holds a number or a name"
        )),
    }
}

fn is_json(extension: &str) -> bool {
    names::is_one_of(extension.rsplit('.').next().unwrap_or_default().as_bytes(), ["json", "jsn"])
}
