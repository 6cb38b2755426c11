//! Finds where each value of a binary column lies, so that it can be read without the rest of its row group.
//!
//! That is the value's own bytes if they are not compressed, some pieces of its page with snappy, and the whole page
//! with other codecs. The page may be the dictionary, and the file needs no page index.

use std::{
    ops::Range,
    panic,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use feedmill_proto::v1::{ParquetSpan, SpanCodec};
use parking_lot::Mutex;
use parquet::{
    basic::{CompressionCodec, Type},
    column::page::{Page, PageMetadata, PageReader},
    errors::ParquetError,
    file::{metadata::ColumnChunkMetaData, serialized_reader::SerializedPageReader},
    schema::types::{self, ColumnDescriptor},
};

use super::{Fetched, decode, decode_column, range_of, snappy};
use crate::{Result, storage::Object};

/// Values are read alone if that takes on average no more than so many bytes, or so many times their own.
const CHEAP_BYTES: u64 = 256 << 10;
const MOST_WASTE: u64 = 32;

/// The codecs whose spans are whole pages.
const PAGE_CODECS: [(SpanCodec, CompressionCodec); 4] = [
    (SpanCodec::Zstd, CompressionCodec::ZSTD),
    (SpanCodec::Gzip, CompressionCodec::GZIP),
    (SpanCodec::Lz4, CompressionCodec::LZ4),
    (SpanCodec::Lz4Raw, CompressionCodec::LZ4_RAW),
];

pub(crate) fn is_page(span: &ParquetSpan) -> bool {
    page_codec(span).is_some()
}

fn page_codec(span: &ParquetSpan) -> Option<CompressionCodec> {
    PAGE_CODECS.into_iter().find_map(|(ours, theirs)| (ours == span.codec()).then_some(theirs))
}

/// Each row's span, from the `bytes` of a chunk. `None` if its values cannot be read alone at a fair cost.
pub(crate) async fn locate(
    object: &Object,
    chunk: &ColumnChunkMetaData,
    rows: usize,
    bytes: Bytes,
) -> Result<Option<Vec<ParquetSpan>>> {
    let (fetched, chunk) = (Fetched::new(range_of(chunk).start, bytes), chunk.clone());
    decode(object, move || {
        let seen = Arc::default();
        let pages = SerializedPageReader::new(fetched.clone(), &chunk, rows, None)?;
        let values = decode_column(
            Watched { pages, fetched: fetched.clone(), seen: Arc::clone(&seen) },
            &chunk,
            rows,
        )?;
        let mut pages = std::mem::take(&mut *seen.lock());
        pages.sort_unstable_by_key(|seen| seen.page.buffer().as_ptr());
        let places = Places { fetched: &fetched, pages, codec: chunk.compression_codec() };
        let spans: Option<Vec<_>> = values.iter().map(|value| places.span(value.as_deref())).collect();
        Ok(spans.filter(|spans| {
            let read: u64 = spans.iter().map(|span| u64::from(span.plain_size)).sum();
            let used: u64 = spans.iter().map(|span| u64::from(span.value_size)).sum();
            read <= (CHEAP_BYTES * rows as u64).max(MOST_WASTE * used)
        }))
    })
    .await
}

/// The value in the `bytes` of a span. `None` if it is not the one that was indexed.
pub(crate) fn value(span: &ParquetSpan, bytes: Bytes) -> Option<Bytes> {
    let plain = match page_codec(span) {
        Some(codec) => panic::catch_unwind(|| decompress_page(bytes, codec)).ok()??,
        None if span.codec() == SpanCodec::Snappy => snappy::decompress(&bytes, span.plain_size)?.into(),
        None => bytes,
    };
    let value = plain.get(span.value_offset as usize..)?.get(..span.value_size as usize)?;
    (crc32fast::hash(value) == span.checksum).then(|| plain.slice_ref(value))
}

/// The `parquet` crate decompresses only the pages of a column, so this makes one of a single page.
fn decompress_page(page: Bytes, codec: CompressionCodec) -> Option<Bytes> {
    let kind = types::Type::primitive_type_builder("", Type::BYTE_ARRAY).build().ok()?;
    let chunk = ColumnChunkMetaData::builder(ColumnDescriptor::new(kind.into(), 0, 0, "".into()).into())
        .set_compression_codec(codec)
        .set_total_compressed_size(page.len() as i64)
        .build();
    let mut pages = SerializedPageReader::new(page.into(), &chunk.ok()?, 0, None).ok()?;
    Some(pages.get_next_page().ok()??.buffer().clone())
}

/// A page that was decoded, and its place in the file.
struct Seen {
    page: Page,
    header: u64,
    body: Range<u64>,
    cuts: OnceLock<Option<Vec<snappy::Cut>>>,
}

/// Decoded values are slices of their pages, so a value's address tells its place, whatever the encoding.
struct Places<'a> {
    fetched: &'a Fetched,
    /// By address.
    pages: Vec<Seen>,
    codec: CompressionCodec,
}

impl Places<'_> {
    /// `None` if the value lies in no page, as with an encoding that shares the starts of values.
    fn span(&self, value: Option<&[u8]>) -> Option<ParquetSpan> {
        let Some(value) = value.filter(|value| !value.is_empty()) else {
            return Some(ParquetSpan { is_null: value.is_none(), ..ParquetSpan::default() });
        };
        let span =
            |codec: SpanCodec, range: Range<u64>, plain_size: usize, value_offset: usize| ParquetSpan {
                offset: range.start,
                size: (range.end - range.start) as u32,
                codec: codec.into(),
                plain_size: plain_size as u32,
                value_offset: value_offset as u32,
                value_size: value.len() as u32,
                checksum: crc32fast::hash(value),
                is_null: false,
            };
        if let Some(at) = offset_in(&self.fetched.bytes, value) {
            let start = self.fetched.start + at as u64;
            return Some(span(SpanCodec::None, start..start + value.len() as u64, value.len(), 0));
        }
        let after = self.pages.partition_point(|seen| seen.page.buffer().as_ptr() <= value.as_ptr());
        let Seen { page, header, body, cuts } = self.pages[..after].last()?;
        let at = offset_in(page.buffer(), value)?;
        if self.codec != CompressionCodec::SNAPPY {
            let (codec, _) = PAGE_CODECS.into_iter().find(|&(_, theirs)| theirs == self.codec)?;
            return Some(span(codec, *header..body.end, page.buffer().len(), at));
        }

        // A page of the second version leaves its levels uncompressed.
        let levels = match page {
            Page::DataPageV2 { def_levels_byte_len, rep_levels_byte_len, .. } => {
                def_levels_byte_len + rep_levels_byte_len
            }
            _ => 0,
        };
        let (start, at) = (body.start + u64::from(levels), at.checked_sub(levels as usize)?);
        let find_cuts = || snappy::cuts(&self.fetched.slice(start, (body.end - start) as usize).ok()?);
        let cuts = cuts.get_or_init(find_cuts).as_ref()?;
        let first = cuts[..cuts.partition_point(|cut| cut.plain <= at)].last()?;
        let last = cuts.get(cuts.partition_point(|cut| cut.plain < at + value.len()))?;
        let range = start + first.packed as u64..start + last.packed as u64;
        Some(span(SpanCodec::Snappy, range, last.plain - first.plain, at - first.plain))
    }
}

fn offset_in(whole: &[u8], part: &[u8]) -> Option<usize> {
    part.as_ptr().addr().checked_sub(whole.as_ptr().addr()).filter(|at| at + part.len() <= whole.len())
}

/// Notes each page that it hands on.
struct Watched {
    pages: SerializedPageReader<Fetched>,
    fetched: Arc<Fetched>,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl PageReader for Watched {
    fn get_next_page(&mut self) -> Result<Option<Page>, ParquetError> {
        let header = self.fetched.last_body.lock().end;
        Ok(self.pages.get_next_page()?.inspect(|page| {
            let body = self.fetched.last_body.lock().clone();
            self.seen.lock().push(Seen { page: page.clone(), header, body, cuts: OnceLock::new() });
        }))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>, ParquetError> {
        self.pages.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<(), ParquetError> {
        self.get_next_page().map(drop)
    }
}

impl Iterator for Watched {
    type Item = Result<Page, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
