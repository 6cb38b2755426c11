//! Samples that a client holds in memory, as columns: it makes a table of them, which a coordinator indexes.
//!
//! The table's paths start at the folder that they share, so a copy of the files elsewhere has the same table.

use std::borrow::Cow;

use bytes::Bytes;
use feedmill_proto::v1::{self, Column};
use prost::Message;
use tokio::runtime::Handle;

use super::{
    Indexing,
    look_up::{CHUNK, Files},
    names,
    table::{self, Table},
};
use crate::{
    Access, Dataset, Error, FieldKind, Manifest, Result,
    access::unescape,
    error::show,
    is_url,
    manifest::{self, Header, folder_of, locate},
    progress::Tally,
    tasks::in_parallel,
};

const PLACE: &str = "the data";

/// The dataset and the encoded table of `columns`. `dataset` has the options, and the folder of relative paths.
///
/// The columns of paths and labels are found by name, as in a list. The others are fields.
pub fn tabulate(mut columns: Vec<Column>, dataset: Dataset) -> Result<(Dataset, Bytes)> {
    let names: Vec<_> = columns.iter().map(|column| column.name.clone()).collect();
    let no_column = |role| Error::NoColumn { place: PLACE.into(), role, columns: names.clone() };
    let path_index = names::find_column(&names, &dataset.image_field, &names::PATH_COLUMNS)
        .ok_or_else(|| no_column("image"))?;
    let label_index = match names::find_column(&names, &dataset.label_field, &names::LABEL_COLUMNS) {
        None if !dataset.label_field.is_empty() => return Err(no_column("label")),
        found => found.filter(|&index| !dataset.label_field.is_empty() || holds_classes(&columns[index])),
    };
    check(&columns[path_index], &columns)?;

    let folder = [dataset.location.trim_end_matches('/').as_bytes(), b"/"].concat();
    let (location, paths) = from_shared_folder(&columns[path_index], &folder)?;
    let labels = label_index.map(|index| columns[index].clone());
    // Scores can all be whole numbers by chance, and must still be a field then.
    let label_index = label_index.filter(|&index| columns[index].kind() != FieldKind::Float);
    columns.retain(|column| {
        [Some(path_index), label_index].iter().flatten().all(|&at| names[at] != column.name)
    });

    let table = v1::Table { paths: Some(paths), labels, fields: columns }.encode_to_vec();
    let table_digest = blake3::hash(&table).as_bytes().to_vec().into();
    Ok((Dataset { location, table_digest, ..dataset }, table.into()))
}

fn holds_classes(column: &Column) -> bool {
    column.kind() == FieldKind::Text
        || column.kind() == FieldKind::Integer
        || values(column)
            .flatten()
            .map(|value| label(column, value))
            .all(|text| text.is_empty() || table::whole_number(&text).is_some())
}

fn label<'a>(column: &Column, value: &'a [u8]) -> Cow<'a, str> {
    match (column.kind(), value) {
        (FieldKind::Json, b"false") => "0".into(),
        (FieldKind::Json, b"true") => "1".into(),
        // pandas makes floats of whole numbers with gaps.
        (FieldKind::Float, b"nan") => "".into(),
        _ => String::from_utf8_lossy(value),
    }
}

/// The folder that all `paths` are in, and the paths from there. Relative ones start at `folder`.
fn from_shared_folder(paths: &Column, folder: &[u8]) -> Result<(String, Column)> {
    let whole = values(paths).map(Option::unwrap_or_default).map(|path| match is_url(path) {
        true => unescape(&show(path)).map(Cow::Owned),
        false if path.is_empty() || path.starts_with(b"/") => Ok(Cow::Borrowed(path)),
        false => Ok(locate(
            folder,
            path.strip_prefix(b"./").filter(|rest| !rest.starts_with(b"/")).unwrap_or(path),
        )
        .into()),
    });
    let whole: Vec<_> = whole.collect::<Result<_>>()?;
    let shared = names::shared_folder(whole.iter().filter(|path| !path.is_empty()));
    let shared = folder_of(shared.utf8_chunks().next().map_or("", |chunk| chunk.valid()).as_bytes());
    let (mut packed, mut lengths) = (Vec::new(), Vec::with_capacity(whole.len()));
    for path in &whole {
        let rest = path.get(shared.len()..).filter(|rest| !rest.starts_with(b"/") && !is_url(rest));
        let rest = rest.unwrap_or(path);
        packed.extend_from_slice(rest);
        lengths.push(rest.len() as i32);
    }
    let location = if shared.is_empty() { "/".into() } else { show(shared) };
    Ok((location, Column { values: packed.into(), lengths, ..paths.clone() }))
}

/// Whether the columns are whole and of one length, and the paths are those of images.
fn check<'a>(paths: &'a Column, others: impl IntoIterator<Item = &'a Column>) -> Result<()> {
    let rows = paths.lengths.len();
    if rows == 0 {
        return Err(Error::NoSamples { place: PLACE.into() });
    }
    let problem =
        |column: &Column, problem: String| Err(Error::BadColumn { name: column.name.clone(), problem });
    for column in others.into_iter().chain([paths]) {
        let count = column.lengths.len();
        if count != rows {
            return problem(column, format!("has {count} values for {rows} paths; give one for each"));
        }
        if column.lengths.iter().map(|&length| length.max(0) as usize).sum::<usize>() != column.values.len() {
            return problem(column, "does not have the bytes that its lengths add up to".into());
        }
    }
    if paths.kind() != FieldKind::Text {
        return problem(paths, "does not hold paths; name the one that does in image_field".into());
    }
    if values(paths).flatten().take(1).any(names::is_shard) {
        return problem(
            paths,
            "names shards, not images; give them as a pattern, such as /data/{a,b}.tar".into(),
        );
    }
    Ok(())
}

/// Whether every sample has a path, unless the dataset keeps those that have none.
fn check_filled(paths: &Column, dataset: &Dataset) -> Result<()> {
    let is_unusable = |path: &[u8]| path.is_empty() && !dataset.keeps_absent_files || path.contains(&0);
    values(paths).map(Option::unwrap_or_default).position(is_unusable).map_or(Ok(()), |row| {
        let problem = format!("has no path in row {row}; fill it in, remove the row, or skip bad samples");
        Err(Error::BadColumn { name: paths.name.clone(), problem })
    })
}

/// Those of a column that was checked.
fn values(column: &Column) -> impl Iterator<Item = Option<&[u8]>> {
    let mut rest = &column.values[..];
    column.lengths.iter().map(move |&length| rest.split_off(..usize::try_from(length).ok()?))
}

pub(crate) async fn index(
    dataset: &Dataset,
    table: Bytes,
    access: &Access,
    tally: Tally,
) -> Result<Manifest> {
    let job = Indexing::new(dataset, access, tally);
    let runtime = Handle::current();
    in_parallel(move || {
        // Jobs share a listing by this digest, so no client may put other rows under it.
        let table = Some(table).filter(|table| blake3::hash(table) == job.dataset.table_digest[..]);
        let table = table.and_then(|table| v1::Table::decode(table).ok()).ok_or(Error::DamagedTable)?;
        let base = job.dataset.location.as_bytes();
        let rows = rows_of(&table, &Files::new(&job, runtime, base))?;
        table::join(base.into(), vec![rows], &job.dataset)
    })
    .await
}

fn rows_of(v1::Table { paths, labels, fields }: &v1::Table, files: &Files) -> Result<Table> {
    let paths = paths.as_ref().ok_or(Error::DamagedTable)?;
    check(paths, labels.iter().chain(fields))?;
    check_filled(paths, &files.job.dataset)?;
    let describe =
        |column: &Column| manifest::Column { name: column.name.clone(), index: 0, kind: column.kind };
    let header =
        Header { columns: [paths].into_iter().chain(fields).map(describe).collect(), ..Header::default() };
    let mut rows = Table::with_header(PLACE.into(), header);

    let mut labels = labels.iter().flat_map(|column| values(column).map(|value| Some(label(column, value?))));
    let mut fields: Vec<_> = fields.iter().map(|column| (column.name.as_bytes(), values(column))).collect();
    let (mut paths, mut parts) = (values(paths).map(Option::unwrap_or_default), Vec::new());
    while let chunk = Vec::from_iter(paths.by_ref().take(CHUNK))
        && !chunk.is_empty()
    {
        for file in files.look_up(&chunk, |path| Some(path.to_vec()), |path| files.find(path.to_vec())) {
            let fields = fields.iter_mut().filter_map(|(name, values)| Some((*name, values.next()??)));
            rows.push(file?.entry(fields, &mut parts), labels.next().flatten().as_deref());
        }
        files.job.tally.add(chunk.len())?;
    }
    Ok(rows)
}
