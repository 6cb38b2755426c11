//! Expands `{000..099}` and `{a,b}` as a shell does, and `*` in a file's name.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

use rustix::fs::Dir;

use super::{Indexing, names};
use crate::{
    Error, Result, error::show, is_url, limits, manifest::folder_of, storage::Object, tasks::blocking,
};

pub(super) fn is_pattern(location: &[u8]) -> bool {
    location.contains(&b'{') || location.contains(&b'*')
}

/// The files that a location names, in its order. A local file that has the very name is just that file.
pub(super) async fn expand(job: &Indexing, location: Vec<u8>) -> Result<Vec<Vec<u8>>> {
    if !is_pattern(&location)
        || !is_url(&location) && Object::find(&job.access, location.clone().into()).await.is_ok()
    {
        return Ok(vec![location]);
    }
    let too_many = || Error::TooManyShards { place: job.dataset.location.clone() };
    let mut files = Vec::new();
    for location in expand_braces(&location).ok_or_else(too_many)? {
        let (folder, name) = location.split_at(folder_of(&location).len());
        if !name.contains(&b'*') {
            files.push(location);
            continue;
        }
        let mut found = list_names(job, folder.to_vec()).await?;
        found.retain(|found| !found.starts_with(b".") && matches(name, found));
        if found.is_empty() {
            return Err(Error::NoSamples { place: show(&location) });
        }
        found.sort_unstable_by(|a, b| names::python_order(a, b));
        files.extend(found.iter().map(|name| [folder, name].concat()));
        if files.len() > limits::SHARDS {
            return Err(too_many());
        }
    }
    Ok(files)
}

async fn list_names(job: &Indexing, folder: Vec<u8>) -> Result<Vec<Vec<u8>>> {
    if is_url(&folder) {
        let remote = job.access.remote(&folder)?;
        let objects = remote.children().await?.objects;
        let names = objects.iter().map(|object| remote.relative(&object.location).into_owned());
        return Ok(names.filter(|name| !name.is_empty()).collect());
    }
    let access = job.access.clone();
    blocking(move || {
        let (fd, _) = access.open(&folder)?;
        let names = Dir::new(fd)
            .and_then(|entries| entries.map(|entry| Ok(entry?.file_name().to_bytes().to_vec())).collect());
        names.map_err(|cause| Error::read(&folder, cause))
    })
    .await
}

pub(super) fn matches(pattern: &[u8], name: &[u8]) -> bool {
    let mut pieces = pattern.split(|&byte| byte == b'*');
    let (first, last) = (pieces.next().unwrap_or_default(), pieces.next_back().unwrap_or_default());
    let middle = name.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    let find = |rest: &'_ [u8], piece| memchr::memmem::find(rest, piece);
    middle
        .and_then(|middle| {
            pieces.try_fold(middle, |rest, piece| Some(&rest[find(rest, piece)? + piece.len()..]))
        })
        .is_some()
}

/// `None` means more than [`limits::SHARDS`] names, or more bytes than that many real names have.
fn expand_braces(pattern: &[u8]) -> Option<Vec<Vec<u8>>> {
    let (mut expanded, mut rest) = (vec![Vec::new()], pattern);
    while let Some(close) = memchr::memchr(b'}', rest) {
        let (before, choices) = match memchr::memrchr(b'{', &rest[..close]) {
            Some(open) => (&rest[..open], choices(&rest[open..=close])?),
            None => (&rest[..=close], vec![Vec::new()]),
        };
        let count = expanded.len().saturating_mul(choices.len());
        if count > limits::SHARDS
            || count * pattern.len() > limits::SHARDS * 256
            || pattern.len() > limits::PATTERN_BYTES
        {
            return None;
        }
        expanded = expanded
            .iter()
            .flat_map(|start| choices.iter().map(move |choice| [start, before, choice].concat()))
            .collect();
        rest = &rest[close + 1..];
    }
    Some(expanded.into_iter().map(|start| [&start, rest].concat()).collect())
}

/// What one pair of braces stands for. Without a range or a comma, that is itself.
fn choices(braced: &[u8]) -> Option<Vec<Vec<u8>>> {
    let inner = &braced[1..braced.len() - 1];
    if let Some((from, to)) = OsStr::from_bytes(inner).to_str().and_then(|inner| inner.split_once(".."))
        && let (Ok(first), Ok(last)) = (from.parse::<u64>(), to.parse::<u64>())
    {
        let padded = [from, to].iter().any(|end| end.len() > 1 && end.starts_with('0'));
        let width = if padded { from.len().max(to.len()).min(255) } else { 0 };
        let steps = Some(first.abs_diff(last)).filter(|&steps| steps < limits::SHARDS as u64)?;
        let numbers = (0..=steps).map(|step| if first <= last { first + step } else { first - step });
        return Some(numbers.map(|number| format!("{number:0width$}").into()).collect());
    }
    Some(if inner.contains(&b',') {
        inner.split(|&byte| byte == b',').map(Vec::from).collect()
    } else {
        vec![braced.into()]
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn braces_expand_as_in_a_shell() {
        for (pattern, expected) in [
            ("s-{008..010}.tar", "s-008.tar s-009.tar s-010.tar"),
            ("{9..10}", "9 10"),
            ("{2..0}", "2 1 0"),
            ("{a,b}/{0..1}", "a/0 a/1 b/0 b/1"),
            ("{x}/}{a,}{", "{x}/}a{ {x}/}{"),
        ] {
            assert_eq!(show(&expand_braces(pattern.as_bytes()).unwrap().join(&b' ')), expected);
        }
        assert!(expand_braces(b"{0..99999999999}").is_none());
        assert!(expand_braces(b"{0..9999}{0..9999}").is_none());
    }

    #[test]
    fn a_star_matches_any_run_of_bytes() {
        assert!(matches(b"train-*-of-*.parquet", b"train-0-of-2.parquet") && matches(b"a**", b"a"));
        assert!(!matches(b"a*a", b"a") && !matches(b"*b*c*", b"cb"));
    }
}
