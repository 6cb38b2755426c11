//! Tells from names when a folder holds several splits, which must not be read as one dataset.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::names;
use crate::error::show;

/// Shards with more names than this are named after their classes or sources.
const MOST_SPLITS: usize = 8;

/// The usual words for each split. The shape of shards' names tells of any others.
const SPLITS: [&[&str]; 5] = [
    &["train", "training"],
    &["val", "valid", "validation", "dev"],
    &["test", "testing"],
    &["eval", "evaluation"],
    &["holdout", "heldout"],
];

/// Words that tell shards apart without saying what is in them.
const FILLERS: &str = "tar parquet snappy zstd gzip lz part shard chunk batch \
    jan feb mar apr may jun jul aug sep sept oct nov dec january february march april june july august september \
    october november december";

/// The split that the last such word of a path names.
fn split_of(path: &[u8]) -> Option<usize> {
    let mut words = path.rsplit(|byte| !byte.is_ascii_alphabetic());
    words.find_map(|word| SPLITS.iter().position(|split| names::is_one_of(word, split.iter().copied())))
}

/// The shards whose names have the same words.
struct Series<'a> {
    first: &'a [u8],
    shards: usize,
    /// The first number of each name.
    numbers: HashSet<u64>,
}

/// Two of the shards that belong to different splits, if there are such.
///
/// The names of one split differ only in numbers, dates and hashes. Other words make several series, which are
/// splits unless all name the same split, or each is just one shard with a name of its own, such as `cat.tar`.
pub(super) fn among_shards(paths: &[Vec<u8>]) -> Option<[&[u8]; 2]> {
    let mut named = paths.iter().filter_map(|path| Some((split_of(path)?, &path[..])));
    if let Some((split, first)) = named.next()
        && let Some((_, other)) = named.find(|&(other, _)| other != split)
    {
        return Some([first, other]);
    }
    let series = series_of(paths);
    if !(2..=MOST_SPLITS).contains(&series.len()) {
        return None;
    }
    let mut pairs = series
        .iter()
        .enumerate()
        .flat_map(|(at, one)| series[at + 1..].iter().map(move |other| (one, other)));
    let are_splits = |(one, other): &(&Series, &Series)| match (split_of(one.first), split_of(other.first)) {
        (None, None) => one.shards.max(other.shards) > 1 || !one.numbers.is_disjoint(&other.numbers),
        (split, other_split) => split != other_split,
    };
    pairs.find(are_splits).map(|(one, other)| [one.first, other.first])
}

fn series_of(paths: &[Vec<u8>]) -> Vec<Series<'_>> {
    // A random name can look like a word by chance, so its place and length tell what it is.
    let hashes: HashSet<_> = paths
        .iter()
        .flat_map(|path| tokens(path).enumerate().filter(|(_, token)| is_hash(token)))
        .map(|(place, token)| (place, token.len()))
        .collect();
    let mut series = BTreeMap::new();
    for path in paths {
        let plain =
            tokens(path).enumerate().filter(|(place, token)| !hashes.contains(&(*place, token.len())));
        let words: Vec<_> = plain.filter_map(|(_, token)| word(token)).collect();
        let own =
            series.entry(words).or_insert_with(|| Series { first: path, shards: 0, numbers: HashSet::new() });
        own.shards += 1;
        own.numbers.extend(
            path.split(|byte| !byte.is_ascii_digit()).find_map(|digits| show(digits).parse::<u64>().ok()),
        );
    }
    series.into_values().collect()
}

fn tokens(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric()).filter(|token| !token.is_empty())
}

fn is_hash(token: &[u8]) -> bool {
    token.windows(2).any(|pair| pair[0].is_ascii_digit() && !pair[1].is_ascii_digit())
}

/// A token without the number at its end, unless it is hexadecimal or a filler.
fn word(token: &[u8]) -> Option<String> {
    let word = show(token).trim_end_matches(|character: char| character.is_ascii_digit()).to_lowercase();
    let is_counter = word.is_empty() || token.len() >= 4 && token.iter().all(u8::is_ascii_hexdigit);
    (!is_counter && !FILLERS.split(' ').any(|filler| filler == word)).then_some(word)
}

/// The top folders that hold images, each with the names of its subfolders that do.
pub(super) type Classes<'a> = BTreeMap<&'a [u8], BTreeSet<&'a [u8]>>;

/// Whether the top folders are splits and not classes.
///
/// One name proves nothing, as `train` is also a vehicle. Nor do like subfolders, as in `real/cat` and `fake/cat`.
pub(super) fn are_splits(classes: &Classes) -> bool {
    let has_named_split = classes.keys().any(|name| split_of(name).is_some());
    classes.len() <= MOST_SPLITS && has_named_split && share_subfolders(classes)
        || name_splits(classes.keys().copied())
}

/// Why the top folders may be no classes, though that is not certain.
pub(super) fn doubt_about(classes: &Classes) -> Option<&'static str> {
    match classes.len() {
        1 if share_subfolders(classes) => Some("has only one class, which holds several folders"),
        2..=MOST_SPLITS if share_subfolders(classes) => {
            Some("has classes that hold the same folders, as splits do")
        }
        _ if classes.values().any(|below| name_splits(below.iter().copied())) => {
            Some("has several splits within a class")
        }
        _ => None,
    }
}

/// Whether the names are few, and two differ only in their splits, as `seg_train` and `seg_test2` do and `test_tube` does not.
fn name_splits<'a>(folders: impl ExactSizeIterator<Item = &'a [u8]>) -> bool {
    let mut seen = BTreeMap::new();
    folders.len() <= MOST_SPLITS
        && folders.filter_map(|name| Some((name, split_of(name)?))).any(|(name, split)| {
            let words = name.split(|byte| !byte.is_ascii_alphabetic());
            let rest: Vec<_> = words.filter(|word| !word.is_empty() && split_of(word).is_none()).collect();
            *seen.entry(rest).or_insert(split) != split
        })
}

/// Whether each has a subfolder of the one that has the most.
fn share_subfolders(classes: &Classes) -> bool {
    let most = classes.values().max_by_key(|below| below.len()).filter(|below| below.len() > 1);
    most.is_some_and(|most| classes.values().all(|below| !below.is_disjoint(most)))
}
