//! Lists of paths and labels, as text or CSV. Relative paths start at the list's folder.

mod layout;
pub(super) mod metadata;
mod quotes;

use std::collections::HashMap;

use bytes::Bytes;
use tokio::runtime::Handle;
use unicode_normalization::UnicodeNormalization;

pub use self::layout::ListProblem;
use self::layout::{Failure, Layout, Line, TELLING_ROWS};
use super::{
    Indexing,
    look_up::{CHUNK, Files, Found},
    names,
    table::{self, Table},
};
use crate::{
    Error, ErrorKind, Manifest, Result, access::unescape, is_url, limits, manifest::folder_of,
    storage::Object, tasks::in_parallel,
};

pub(super) fn check_size(list: &Object) -> Result<()> {
    match list.size {
        ..=limits::LIST_BYTES => Ok(()),
        size => Err(Error::TooLarge { place: list.place(), size, limit: limits::LIST_BYTES }),
    }
}

/// The label of each file name, whatever its folder.
pub(super) async fn labels_by_name(job: &Indexing, list: Object) -> Result<HashMap<Vec<u8>, i64>> {
    let (bytes, job) = (list.read(0..list.size).await?, job.clone());
    in_parallel(move || {
        let at_line = |(line, problem)| Error::List { place: list.place(), line, problem };
        let text = decode(bytes).map_err(at_line)?;
        let layout = Layout::detect(&text, &job.dataset).map_err(at_line)?;
        let may_quote = may_quote(&job, &layout, &text);
        let labelled = layout.lines(&text).map(|line| {
            let Line { number, path, label, .. } = line.map_err(at_line)?;
            let label = label.unwrap_or_default();
            let value = table::whole_number(label.trim()).ok_or_else(|| match may_quote {
                true => Error::BadLabel { place: format!("{}, line {number}", list.place()), label },
                false => at_line((number, ListProblem::NotAList(ErrorKind::Invalid))),
            })?;
            Ok((path.rsplit(['/', '\\']).next().unwrap_or_default().into(), value))
        });
        labelled.collect()
    })
    .await
}

/// Relative paths start at `base`, if that is given.
pub(super) async fn index(job: &Indexing, list: Object, base: Option<Vec<u8>>) -> Result<Manifest> {
    let bytes = list.read(0..list.size).await?;
    let (job, runtime) = (job.clone(), Handle::current());
    in_parallel(move || {
        let base = base.as_deref().unwrap_or(folder_of(&list.location));
        let at_line = |(line, problem)| Error::List { place: list.place(), line, problem };
        let text = decode(bytes).map_err(at_line)?;
        let layout = Layout::detect(&text, &job.dataset).map_err(at_line)?;
        let files = Files::new(&job, runtime, base);
        let may_quote = may_quote(&job, &layout, &text);
        let mut rows = Rows { files, layout: &layout, table: Table::new(&list), added: 0, may_quote };
        let mut lines = layout.lines(&text).filter(|line| !line.as_ref().is_ok_and(is_litter));
        loop {
            let chunk: Vec<_> = lines.by_ref().take(CHUNK).collect::<Result<_, _>>().map_err(at_line)?;
            if chunk.is_empty() {
                return table::join(base.into(), vec![rows.table], &job.dataset);
            }
            rows.add(&chunk).map_err(at_line)?;
            job.tally.add(chunk.len())?;
        }
    })
    .await
}

/// A server's caller can name any file under the data roots, and learns nothing of one that is no list.
fn may_quote(job: &Indexing, layout: &Layout, text: &str) -> bool {
    !job.access.has_roots() || layout.names_images(text)
}

/// UTF-8, or UTF-16 with a byte order mark, and with `\n` for every line end.
fn decode(bytes: Bytes) -> Result<String, Failure> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    match text.find('\0').or_else(|| text.find(char::REPLACEMENT_CHARACTER).filter(|_| malformed)) {
        Some(at) => Err((text[..at].matches('\n').count() as u64 + 1, ListProblem::NotText)),
        None => Ok(text),
    }
}

/// `find > list.txt` picks these up.
fn is_litter(line: &Line) -> bool {
    line.path.rsplit(['/', '\\']).next().is_some_and(|name| names::is_litter(name.as_bytes()))
}

struct Rows<'a> {
    files: Files<'a>,
    layout: &'a Layout,
    table: Table,
    added: usize,
    /// Whether errors may show the lines' text.
    may_quote: bool,
}

impl Rows<'_> {
    fn add(&mut self, lines: &[Line]) -> Result<(), Failure> {
        let mut parts = Vec::new();
        let files = self.files.look_up(
            lines,
            |line| clean_path(&line.path).ok(),
            |line| self.find_any_form(&line.path),
        );
        for (line, file) in lines.iter().zip(files) {
            let file = file.map_err(|error| (line.number, self.explain(line, error)))?;
            let fields = self
                .layout
                .field_names()
                .zip(&line.fields)
                .map(|(name, value)| (name.as_bytes(), value.as_bytes()));
            self.table.push_line(file.entry(fields, &mut parts), line.label.as_deref(), Some(line.number));
            self.added += 1;
            self.may_quote =
                self.may_quote || file.exists() && (line.names_image() || self.added >= TELLING_ROWS);
        }
        Ok(())
    }

    /// macOS writes an accent as a character of its own, and other systems as part of its letter.
    async fn find_any_form(&self, path: &str) -> Result<Found> {
        let found = self.find(path).await;
        if found.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            for form in [path.nfc().collect::<String>(), path.nfd().collect()] {
                if form != path
                    && let Ok(listed) = self.find(&form).await
                {
                    return Ok(listed);
                }
            }
        }
        found
    }

    async fn find(&self, path: &str) -> Result<Found> {
        self.files.find(clean_path(path)?).await
    }

    fn explain(&self, line: &Line, error: Error) -> ListProblem {
        let is_image = names::is_image(line.path.as_bytes());
        match error.kind() {
            kind if !self.may_quote => ListProblem::NotAList(kind),
            ErrorKind::NotFound if line.path.is_empty() => ListProblem::NoPath,
            ErrorKind::NotFound if self.added == 0 && self.layout.skipped == 0 && !is_image => {
                ListProblem::NotHeader(error.into())
            }
            ErrorKind::NotFound if self.added > 0 && is_image => ListProblem::Absent(error.into()),
            _ => ListProblem::File(error.into()),
        }
    }
}

/// A list made on Windows has backslashes, and one made by `find .` starts each path with `./`.
fn clean_path(path: &str) -> Result<Vec<u8>> {
    if is_url(path) { unescape(path) } else { Ok(path.replace('\\', "/").trim_start_matches("./").into()) }
}
