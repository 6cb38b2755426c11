//! Works out how a list is laid out, and cuts it into rows.
//!
//! A list either has a header that names its columns, or has on each line a path and perhaps a label.

use std::iter;

use super::quotes;
use crate::{Dataset, ErrorKind, source::names};

const DELIMITERS: [u8; 4] = [b'\t', b';', b',', b'|'];
/// How many lines of title or comment may come before a header.
const TITLE_LINES: usize = 64;
/// How many rows tell whether a file is a list.
pub(super) const TELLING_ROWS: usize = 16;

/// What is wrong with a line of a list.
#[derive(Debug, thiserror::Error)]
pub enum ListProblem {
    #[error("it is not UTF-8 text; save the list as UTF-8")]
    NotText,
    #[error(
        "it has {found} cells where {expected} are expected; quote cells that hold the delimiter, and name every column in a header row"
    )]
    CellCount { found: usize, expected: usize },
    #[error("it has no path; fill it in, remove the row, or skip bad samples")]
    NoPath,
    #[error("a quote is opened and not closed; close it, and double any quote inside a cell")]
    OpenQuote,
    #[error("the header has no column {0:?}; correct the option or the header")]
    NoColumn(String),
    #[error("the header has one name twice, in columns {0} and {1}; rename one")]
    SameColumn(usize, usize),
    #[error(
        "it names no image that can be read, and the file does not look like a list, so it is not quoted; \
         name a list whose paths start at its folder, or run `feedmill index` on it to see more"
    )]
    NotAList(ErrorKind),
    #[error("{0}; if this line is a header, call the column of paths `path`, or name it in image_field")]
    NotHeader(Box<crate::Error>),
    #[error("{0}; restore the file, remove the row, or skip bad samples")]
    Absent(Box<crate::Error>),
    #[error("{0}")]
    File(Box<crate::Error>),
}

/// A problem and its line, counted from 1.
pub(super) type Failure = (u64, ListProblem);

pub(super) struct Line {
    pub number: u64,
    pub path: String,
    pub label: Option<String>,
    /// In the order of [`Layout::field_names`].
    pub fields: Vec<String>,
}

impl Line {
    /// Settings and JSON can end in an image's name too.
    pub fn names_image(&self) -> bool {
        let path = &self.path;
        names::is_image(path.as_bytes())
            && !path.contains(['"', '{'])
            && !path.contains(": ")
            && !path.split('/').next().unwrap_or_default().contains('=')
    }
}

pub(super) struct Layout {
    /// `None` means that white space parts a path from its label.
    delimiter: Option<u8>,
    /// Whether quotes enclose cells. Many programs write tabs or bars between cells, and leave their quotes as they are.
    quoting: bool,
    /// Whether a row without a path, or with too few cells, is kept as an incomplete sample.
    keeps_gaps: bool,
    /// The lines up to and including the header.
    pub skipped: usize,
    width: usize,
    path: usize,
    label: Option<usize>,
    fields: Vec<(usize, String)>,
}

impl Layout {
    /// `text` has only `\n` for line ends.
    pub fn detect(text: &str, dataset: &Dataset) -> Result<Self, Failure> {
        let is_data = |line: &str| !line.starts_with('#') && after_image_name(line).is_some();
        for (index, line) in text.lines().take(TITLE_LINES).take_while(|line| !is_data(line)).enumerate() {
            if let Some(mut layout) =
                Self::from_header(line, index + 1, dataset).map_err(|problem| (index as u64 + 1, problem))?
            {
                let body = layout.body(text);
                if let Some(delimiter @ (b'\t' | b'|')) = layout.delimiter
                    && body.contains('"')
                {
                    layout.quoting = records(body, delimiter, true)
                        .all(|(raw, cells)| layout.is_one_row(raw, &cells, delimiter.into()));
                }
                return Ok(layout);
            }
        }
        if let Some(given) =
            [&dataset.image_field, &dataset.label_field].into_iter().find(|given| !given.is_empty())
        {
            return Err((1, ListProblem::NoColumn(given.clone())));
        }
        let first = text.lines().find(|line| !is_blank(line) && !is_remark(line)).unwrap_or_default();
        let delimiter = match after_image_name(first) {
            Some(rest) => {
                rest.trim_start_matches(['"', ' ']).bytes().next().filter(|next| DELIMITERS.contains(next))
            }
            None => DELIMITERS.into_iter().find(|delimiter| first.as_bytes().contains(delimiter)),
        };
        let delimiter = delimiter.filter(|&delimiter| delimiter != b'\t');
        Ok(Self {
            delimiter,
            quoting: true,
            keeps_gaps: dataset.keeps_absent_files,
            skipped: 0,
            width: 2,
            path: 0,
            label: Some(1),
            fields: Vec::new(),
        })
    }

    fn from_header(line: &str, skipped: usize, dataset: &Dataset) -> Result<Option<Self>, ListProblem> {
        let line = line.trim_start_matches('#');
        let words = (None, line.split_whitespace().map(String::from).collect());
        let splits = DELIMITERS.into_iter().map(|delimiter| {
            (
                Some(delimiter),
                records(line, delimiter, true).next().map(|(_, cells)| cells).unwrap_or_default(),
            )
        });
        let headers = splits.chain([words]).filter_map(|(delimiter, cells): (_, Vec<_>)| {
            let path = names::find_column(&cells, &dataset.image_field, &names::PATH_COLUMNS)?;
            let label = names::find_column(&cells, &dataset.label_field, &names::LABEL_COLUMNS);
            // Other words are a title that happens to mention a file or an image.
            let fits = delimiter.is_some() || path == 0 && cells.len() == 1 + usize::from(label.is_some());
            fits.then_some((delimiter, cells, path, label))
        });
        // Of equals the last wins, so a lone column is not split at all.
        let Some((delimiter, cells, path, label)) = headers.max_by_key(|(_, cells, ..)| cells.len()) else {
            return Ok(None);
        };
        if label.is_none() && !dataset.label_field.is_empty() {
            return Err(ListProblem::NoColumn(dataset.label_field.clone()));
        }
        let mut named: Vec<_> = cells.iter().zip(1..).filter(|(name, _)| !name.is_empty()).collect();
        named.sort_unstable();
        if let Some(pair) = named.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(ListProblem::SameColumn(pair[0].1, pair[1].1));
        }
        let width = cells.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let fields = cells
            .into_iter()
            .enumerate()
            .filter(|(index, name)| *index != path && Some(*index) != label && !name.is_empty());
        Ok(Some(Self {
            delimiter,
            quoting: true,
            keeps_gaps: dataset.keeps_absent_files,
            skipped,
            width,
            path,
            label,
            fields: fields.collect(),
        }))
    }

    pub fn field_names(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(|(_, name)| name.as_str())
    }

    /// Whether most of the first rows are named like images. Of other files, errors quote nothing to strangers.
    pub fn names_images(&self, text: &str) -> bool {
        let rows: Vec<_> = self.lines(text).take(TELLING_ROWS).collect();
        2 * rows.iter().flatten().filter(|line| line.names_image()).count() > rows.len()
    }

    fn body<'a>(&self, text: &'a str) -> &'a str {
        text.splitn(self.skipped + 1, '\n').nth(self.skipped).unwrap_or_default()
    }

    /// Whether a record's quotes enclose whole cells, and not the rows up to some other caption's quote.
    fn is_one_row(&self, raw: &str, cells: &[String], delimiter: char) -> bool {
        // Where paths have no extension, only the tabs tell a row from a caption's line.
        let counts_tabs =
            delimiter == '\t' && !cells.get(self.path).is_some_and(|path| names::is_image(path.as_bytes()));
        let is_row = |line: &str| {
            let path = line.split(delimiter).nth(self.path).unwrap_or_default().trim().trim_matches('"');
            let count = line.split(delimiter).count();
            names::is_image(path.as_bytes()) && count >= self.width || counts_tabs && count == self.width
        };
        let mut lines = raw.trim_matches('\n').lines();
        !raw.contains('"')
            || quotes::enclose_cells(raw, delimiter)
                && !(lines.next().is_some_and(is_row) && lines.any(is_row))
    }

    pub fn lines<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Result<Line, Failure>> + Send + 'a {
        let body = self.body(text);
        let rows: Box<dyn Iterator<Item = (&str, Vec<String>)> + Send> = match self.delimiter {
            Some(delimiter) => Box::new(records(body, delimiter, self.quoting)),
            None => Box::new(body.split_inclusive('\n').map(|line| (line, split_at_space(line.trim())))),
        };
        let mut next = self.skipped + 1;
        rows.filter_map(move |(raw, cells)| {
            let number = (next + raw.len() - raw.trim_start_matches('\n').len()) as u64;
            next += raw.matches('\n').count();
            // The `csv` crate lets an open quote swallow the lines after it, even in a comment.
            if let Some(delimiter) = self.delimiter
                && raw.trim().contains('\n')
                && !self.is_one_row(raw, &cells, delimiter.into())
            {
                return Some(Err((number, ListProblem::OpenQuote)));
            }
            let is_comment = is_remark(raw) && !cells.get(self.path).is_some_and(|path| is_hashed_path(path));
            let is_empty = cells.iter().all(|cell| is_blank(cell));
            (!is_comment && !is_empty).then(|| self.line(number, cells).map_err(|problem| (number, problem)))
        })
    }

    fn line(&self, number: u64, mut cells: Vec<String>) -> Result<Line, ListProblem> {
        let filled = cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
        let is_short = self.skipped > 0 && self.delimiter.is_some() && cells.len() < self.width;
        let names_image = || cells.get(self.path).is_some_and(|path| names::is_image(path.as_bytes()));
        if filled > self.width || is_short && !(self.keeps_gaps && names_image()) {
            return Err(ListProblem::CellCount { found: cells.len(), expected: self.width });
        }
        if is_short {
            // Any cell may be the one that was lost, so the others may not be in their columns.
            cells.truncate(self.path + 1);
            cells[..self.path].fill(String::new());
        }
        let mut take = |index: usize| cells.get_mut(index).map(std::mem::take).unwrap_or_default();
        let path = Some(take(self.path))
            .filter(|path| self.keeps_gaps || !path.is_empty())
            .ok_or(ListProblem::NoPath)?;
        Ok(Line {
            number,
            path,
            label: self.label.map(&mut take),
            fields: self.fields.iter().map(|&(index, _)| take(index)).collect(),
        })
    }
}

/// Each record's text, with any blank lines before it, and its trimmed cells.
fn records(text: &str, delimiter: u8, quoting: bool) -> impl Iterator<Item = (&str, Vec<String>)> {
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .quoting(quoting)
        .from_reader(text.as_bytes());
    let mut record = csv::StringRecord::new();
    iter::from_fn(move || {
        let start = reader.position().byte() as usize;
        // Text in memory, read flexibly, cannot fail.
        reader.read_record(&mut record).ok()?.then_some(())?;
        Some((
            &text[start..reader.position().byte() as usize],
            record.iter().map(|cell| cell.trim().into()).collect(),
        ))
    })
}

/// Both a path and a class name may hold spaces, so the image's extension tells where they part.
fn split_at_space(line: &str) -> Vec<String> {
    let (path, label) = match (line.split_once('\t'), after_image_name(line)) {
        (Some(_), _) => return line.split('\t').map(unquote).filter(|cell| !cell.is_empty()).collect(),
        _ if names::is_image(line.as_bytes()) => (line, ""),
        (_, Some(rest)) => match rest.trim_start_matches('"') {
            rest if rest.starts_with(char::is_whitespace) => line.split_at(line.len() - rest.len()),
            _ => (line, ""),
        },
        (_, None) => {
            line.rsplit_once(' ').filter(|(_, label)| label.parse::<i64>().is_ok()).unwrap_or((line, ""))
        }
    };
    vec![unquote(path), unquote(label)]
}

fn unquote(cell: &str) -> String {
    let cell = cell.trim();
    cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')).unwrap_or(cell).into()
}

/// What follows the first image extension that ends a cell.
fn after_image_name(line: &str) -> Option<&str> {
    line.match_indices('.').find_map(|(dot, _)| {
        let tail = &line[dot + 1..];
        let (extension, rest) = tail.split_at(tail.bytes().take_while(u8::is_ascii_alphabetic).count());
        let ends_cell = rest.chars().next().is_none_or(|next| next == '"' || is_separator(next));
        (ends_cell && names::is_image_extension(extension.as_bytes())).then_some(rest)
    })
}

/// A comment, or the line that tells a spreadsheet the delimiter.
fn is_remark(line: &str) -> bool {
    let line = line.trim();
    line.starts_with('#') || line.starts_with("sep=") && line.len() <= "sep=;".len()
}

/// Tells `#1.jpg` from a comment such as `# old.jpg`.
fn is_hashed_path(cell: &str) -> bool {
    names::is_image(cell.as_bytes()) && !cell.trim_start_matches('#').starts_with(char::is_whitespace)
}

fn is_separator(character: char) -> bool {
    character.is_whitespace() || u8::try_from(character).is_ok_and(|byte| DELIMITERS.contains(&byte))
}

fn is_blank(text: &str) -> bool {
    text.chars().all(is_separator)
}
