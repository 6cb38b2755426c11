//! Gives class names their labels.

use std::collections::BTreeMap;

use crate::{Class, Dataset, Error, Result};

/// The labels of `names` and the dataset's classes: from its class map, or else by counting the names.
pub(super) fn label(names: Vec<String>, dataset: &Dataset) -> Result<(Vec<i64>, Vec<Class>)> {
    let given: &BTreeMap<String, i64> = &dataset.class_map;
    if given.is_empty() {
        let classes: Vec<_> = names.into_iter().zip(0..).map(|(name, label)| Class { name, label }).collect();
        return Ok((classes.iter().map(|class| class.label).collect(), classes));
    }
    // Counting a title shifts every label, and so does dropping a class that this split lacks.
    let title = &dataset.possible_title;
    if !title.is_empty()
        && !names.is_empty()
        && !names.contains(title)
        && names.iter().all(|name| given.contains_key(name))
    {
        return Err(Error::TitleOrClass { place: dataset.location.clone(), line: title.clone() });
    }
    let labels = names.into_iter().map(|class| {
        given
            .get(&class)
            .copied()
            .ok_or_else(|| Error::UnknownClass { place: dataset.location.clone(), class })
    });
    let mut classes: Vec<_> =
        given.iter().map(|(name, &label)| Class { name: name.clone(), label }).collect();
    classes.sort_by_key(|class| class.label);
    Ok((labels.collect::<Result<_>>()?, classes))
}
