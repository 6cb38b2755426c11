//! Reads the footer and the columns of a Parquet file. Every value comes out as bytes: strings and
//! binary as they are, numbers as text, and lists as JSON.

mod snappy;
pub(crate) mod span;

use std::{
    fmt::Display,
    io::Cursor,
    ops::Range,
    panic::{self, AssertUnwindSafe},
    sync::Arc,
};

use bytes::Bytes;
use parking_lot::Mutex;
use parquet::{
    basic::{ConvertedType, SortOrder, Type},
    column::{
        page::PageReader,
        reader::{ColumnReader, ColumnReaderImpl, get_column_reader},
    },
    data_type::{ByteArray, DataType},
    errors::ParquetError,
    file::{
        FOOTER_SIZE,
        metadata::{ColumnChunkMetaData, FooterTail, ParquetMetaData, ParquetMetaDataReader},
        reader::{ChunkReader, Length},
        serialized_reader::SerializedPageReader,
    },
    schema::types::ColumnDescriptor,
};
use serde_json::Value;

use crate::{Error, FieldKind, Result, limits, storage::Object, tasks::blocking};

/// One column of one row group. A null is `None`.
pub(crate) type Column = Vec<Option<Bytes>>;

/// Whether [`read_column`] can give a column's values.
pub(crate) fn is_readable(column: &ColumnDescriptor) -> bool {
    column.max_rep_level() <= 1
        && !matches!(column.physical_type(), Type::INT96 | Type::FIXED_LEN_BYTE_ARRAY)
        && column.converted_type() != ConvertedType::DECIMAL
}

/// What the bytes that [`read_column`] gives mean.
pub(crate) fn kind(column: &ColumnDescriptor) -> FieldKind {
    match (column.physical_type(), column.converted_type()) {
        _ if column.max_rep_level() > 0 => FieldKind::Json,
        (Type::BOOLEAN, _) | (_, ConvertedType::JSON) => FieldKind::Json,
        (Type::INT32 | Type::INT64, _) => FieldKind::Integer,
        (Type::FLOAT | Type::DOUBLE, _) => FieldKind::Float,
        (_, ConvertedType::UTF8 | ConvertedType::ENUM) => FieldKind::Text,
        _ => FieldKind::Bytes,
    }
}

/// A file's footer and its checksum.
pub(crate) async fn read_footer(object: &Object) -> Result<(ParquetMetaData, u32)> {
    let cut_short = || damaged(object, "it does not end in a footer, so it may be cut short");
    let end = object.size.checked_sub(FOOTER_SIZE as u64).ok_or_else(cut_short)?;
    let tail = object.read(end..object.size).await?;
    let tail = tail.first_chunk().and_then(|tail| FooterTail::try_new(tail).ok()).ok_or_else(cut_short)?;
    let start = end.checked_sub(tail.metadata_length() as u64).ok_or_else(cut_short)?;
    let footer = object.read(start..end).await?;
    decode(object, move || Ok((ParquetMetaDataReader::decode_metadata(&footer)?, crc32fast::hash(&footer))))
        .await
}

/// A column of a row group and its number of rows, if they exist and are within the limits.
pub(crate) fn chunk<'a>(
    object: &Object,
    footer: &'a ParquetMetaData,
    group: u32,
    column: u32,
) -> Result<(&'a ColumnChunkMetaData, usize)> {
    let group = footer.row_groups().get(group as usize);
    let chunk = group.and_then(|group| group.columns().get(column as usize));
    let (Some(group), Some(chunk)) = (group, chunk.filter(|chunk| is_readable(chunk.column_descr()))) else {
        return Err(Error::Rewritten { place: object.place() });
    };
    let size = (chunk.uncompressed_size() as u64).max(chunk.compressed_size() as u64);
    if size > limits::ROW_GROUP_BYTES || group.num_rows() as u64 > limits::ROW_GROUP_ROWS {
        return Err(Error::HugeRowGroup { place: object.place() });
    }
    Ok((chunk, group.num_rows() as usize))
}

/// Where a chunk lies in its file.
pub(crate) fn range_of(chunk: &ColumnChunkMetaData) -> Range<u64> {
    let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()) as u64;
    start..start.saturating_add(chunk.compressed_size() as u64)
}

/// Fails if the column's bytes do not have the `checksum` that is given.
pub(crate) async fn read_column(
    object: &Object,
    footer: &ParquetMetaData,
    group: u32,
    column: u32,
    checksum: Option<u32>,
) -> Result<Column> {
    let (chunk, rows) = chunk(object, footer, group, column)?;
    if rows == 0 {
        return Ok(Vec::new());
    }
    let (range, chunk) = (range_of(chunk), chunk.clone());
    let fetched = Fetched::new(range.start, object.read(range).await?);
    let values = decode(object, move || {
        if checksum.is_some_and(|checksum| checksum != crc32fast::hash(&fetched.bytes)) {
            return Ok(None);
        }
        decode_column(SerializedPageReader::new(fetched, &chunk, rows, None)?, &chunk, rows).map(Some)
    });
    values.await?.ok_or_else(|| Error::Rewritten { place: object.place() })
}

fn damaged(object: &Object, cause: impl Display) -> Error {
    Error::BadParquet { place: object.place(), cause: cause.to_string() }
}

/// The `parquet` crate panics on some damaged files.
async fn decode<T: Send + 'static>(
    object: &Object,
    work: impl FnOnce() -> Result<T, ParquetError> + Send + 'static,
) -> Result<T> {
    match blocking(|| Ok(panic::catch_unwind(AssertUnwindSafe(work)))).await? {
        Ok(decoded) => decoded.map_err(|cause| damaged(object, cause)),
        Err(_) => Err(damaged(object, "its content is inconsistent")),
    }
}

fn decode_column(
    pages: impl PageReader + 'static,
    chunk: &ColumnChunkMetaData,
    rows: usize,
) -> Result<Column, ParquetError> {
    let column = chunk.column_descr();
    let unsigned = column.sort_order() == SortOrder::UNSIGNED;
    let text = |value: String| Bytes::from(value);
    let values = match get_column_reader(chunk.column_descr_ptr(), Box::new(pages)) {
        ColumnReader::ByteArrayColumnReader(reader) => {
            values(reader, column, rows, |value| Bytes::from_owner(Shared(value)))
        }
        ColumnReader::BoolColumnReader(reader) => {
            values(reader, column, rows, |value| text(value.to_string()))
        }
        ColumnReader::Int32ColumnReader(reader) if unsigned => {
            values(reader, column, rows, |value| text((value as u32).to_string()))
        }
        ColumnReader::Int64ColumnReader(reader) if unsigned => {
            values(reader, column, rows, |value| text((value as u64).to_string()))
        }
        ColumnReader::Int32ColumnReader(reader) => {
            values(reader, column, rows, |value| text(value.to_string()))
        }
        ColumnReader::Int64ColumnReader(reader) => {
            values(reader, column, rows, |value| text(value.to_string()))
        }
        ColumnReader::FloatColumnReader(reader) => {
            values(reader, column, rows, |value| text(value.to_string()))
        }
        ColumnReader::DoubleColumnReader(reader) => {
            values(reader, column, rows, |value| text(value.to_string()))
        }
        _ => Err(ParquetError::NYI(format!("columns of type {}", column.physical_type()))),
    }?;
    if values.len() != rows {
        return Err(ParquetError::General("a column has fewer values than its row group has rows".into()));
    }
    Ok(values)
}

fn values<T: DataType>(
    mut reader: ColumnReaderImpl<T>,
    column: &ColumnDescriptor,
    rows: usize,
    to_bytes: impl Fn(T::T) -> Bytes,
) -> Result<Column, ParquetError> {
    let (mut definitions, mut repetitions, mut present) = (Vec::new(), Vec::new(), Vec::new());
    reader.read_records(rows, Some(&mut definitions), Some(&mut repetitions), &mut present)?;
    let mut present = present.into_iter().map(to_bytes);
    if column.max_def_level() == 0 {
        return Ok(present.map(Some).collect());
    }
    let mut value = |level: i16| if level == column.max_def_level() { present.next() } else { None };
    if column.max_rep_level() == 0 {
        return Ok(definitions.into_iter().map(value).collect());
    }

    let element = |bytes: Bytes| match column.physical_type() {
        Type::BYTE_ARRAY => String::from_utf8_lossy(&bytes).into(),
        _ => serde_json::from_slice(&bytes).unwrap_or(Value::Null),
    };
    let levels: Vec<_> = definitions.into_iter().zip(repetitions).collect();
    let lists = levels.chunk_by(|_, &(_, repetition)| repetition > 0).map(|row| {
        let elements = row.iter().filter(|&&(level, _)| level >= column.repeated_ancestor_def_level());
        let list: Value = elements.map(|&(level, _)| value(level).map_or(Value::Null, element)).collect();
        Some(list.to_string().into())
    });
    Ok(lists.collect())
}

/// Lets a value keep pointing into its page.
struct Shared(ByteArray);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        self.0.data()
    }
}

/// The part of a file from `start`.
struct Fetched {
    start: u64,
    bytes: Bytes,
    /// The last range that was asked for whole, which is a page without its header.
    last_body: Mutex<Range<u64>>,
}

impl Fetched {
    fn new(start: u64, bytes: Bytes) -> Arc<Self> {
        Arc::new(Self { start, bytes, last_body: Mutex::new(start..start) })
    }

    fn slice(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        self.bytes.get_bytes(start.wrapping_sub(self.start), length)
    }
}

impl Length for Fetched {
    fn len(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

impl ChunkReader for Fetched {
    type T = Cursor<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        self.slice(start, self.len().saturating_sub(start) as usize).map(Cursor::new)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        self.slice(start, length).inspect(|_| *self.last_body.lock() = start..start + length as u64)
    }
}
