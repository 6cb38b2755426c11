//! Where the bytes of a sample's image or field are, checked against what a client may claim.

use std::ops::Range;

use bytes::Bytes;
use feedmill_proto::v1::{ParquetCell, ParquetSpan, Part, part::Place as Wire};

use crate::{Error, Result, Sample, error::show, is_url, limits, storage::Listed, tar_header};

static NOTHING: Bytes = Bytes::new();

pub(super) enum Place<'a> {
    Inline(&'a Bytes),
    Extent(Extent),
    Cell(ParquetCell),
}

/// A range of a file.
#[derive(Clone)]
pub(super) struct Extent {
    pub content: Range<u64>,
    /// Of the tar header before the content, if there is one.
    pub header_hash: Option<u32>,
}

impl<'a> Place<'a> {
    pub fn of(sample: &Sample, part: Option<&'a Part>) -> Result<Self> {
        let (offset, size, header_hash) = match part.and_then(|part| part.place.as_ref()) {
            Some(Wire::Inline(bytes)) => return Ok(Self::Inline(bytes)),
            Some(Wire::Absent(_)) => return Ok(Self::Inline(&NOTHING)),
            Some(Wire::Cell(cell)) => {
                let span = cell.span.unwrap_or_default();
                Extent::checked(sample, span.offset, span.size.into(), None)?;
                check_size(sample, span.plain_size.into())?;
                return Ok(Self::Cell(*cell));
            }
            // A worker budgets memory by the sample's size, so the image may not be larger.
            Some(Wire::Member(member)) if member.size > sample.size && part == sample.part.as_ref() => {
                return Err(Error::TooLarge {
                    place: sample_name(sample),
                    size: member.size,
                    limit: sample.size,
                });
            }
            Some(Wire::Member(member)) => (member.offset, member.size, Some(member.header_hash)),
            None => (0, sample.file_size, None),
        };
        Extent::checked(sample, offset, size, header_hash).map(Self::Extent)
    }
}

fn check_size(sample: &Sample, size: u64) -> Result<()> {
    match size {
        ..=limits::SAMPLE_BYTES => Ok(()),
        _ => Err(Error::TooLarge { place: sample_name(sample), size, limit: limits::SAMPLE_BYTES }),
    }
}

impl Extent {
    fn checked(sample: &Sample, offset: u64, size: u64, header_hash: Option<u32>) -> Result<Self> {
        check_size(sample, size)?;
        match offset.checked_add(size) {
            Some(end) if end <= sample.file_size && (header_hash.is_none() || offset >= tar_header::SIZE) => {
                Ok(Self { content: offset..end, header_hash })
            }
            _ => Err(Error::PastEnd { place: sample_name(sample) }),
        }
    }

    /// The span is that of a [`Place`].
    pub fn of_span(span: &ParquetSpan) -> Self {
        Self { content: span.offset..span.offset + u64::from(span.size), header_hash: None }
    }

    pub fn header(&self) -> Range<u64> {
        self.content.start - self.header_hash.map_or(0, |_| tar_header::SIZE)..self.content.start
    }

    /// `bytes` start with the header.
    pub fn check_header(&self, location: &[u8], bytes: &[u8]) -> Result<()> {
        match self.header_hash {
            Some(indexed) if indexed != tar_header::hash(bytes) => {
                Err(Error::Rewritten { place: show(location) })
            }
            _ => Ok(()),
        }
    }
}

/// Where a shard holds a sample's label, with its header.
pub(super) fn label_range(sample: &Sample) -> Result<Option<Range<u64>>> {
    let Some(member) = sample.label_member else { return Ok(None) };
    let extent = Extent::checked(sample, member.offset, member.size.into(), Some(0))?;
    Ok(Some(extent.header().start..extent.content.end))
}

/// `found` is that range. A shard that was packed again can have the same names and sizes, and other labels.
pub(super) fn check_label(sample: &Sample, found: &[u8]) -> Result<()> {
    let checksum = tar_header::checksum(tar_header::hash(found), &found[tar_header::SIZE as usize..]);
    let is_same = sample.label_member.is_some_and(|member| member.checksum == checksum);
    if is_same { Ok(()) } else { Err(Error::Rewritten { place: show(&sample.location) }) }
}

/// Since when a sample's bytes must have been read to be those that its job expects, in microseconds since 1970.
/// `None` if nothing tells whether its file has been written again.
pub fn current_since(sample: &Sample) -> Option<i64> {
    let listed = Listed::of_sample(sample);
    (listed.at != 0 || listed.is_exact()).then_some(listed.at)
}

/// The bytes of a sample's encoded image. A read gives no more, except in Parquet, where this may be a mean.
pub fn image_bytes(sample: &Sample) -> u64 {
    match sample.part.as_ref().and_then(|part| part.place.as_ref()) {
        Some(Wire::Inline(bytes)) => bytes.len() as u64,
        Some(Wire::Member(_) | Wire::Cell(_)) => sample.size,
        Some(Wire::Absent(_)) => 0,
        None => sample.file_size,
    }
}

/// The bytes of a sample's field. In Parquet they count as 0, since they are not always known ahead.
pub fn field_bytes(sample: &Sample, name: &str) -> u64 {
    match sample.fields.get(name).map(|part| Place::of(sample, Some(part))) {
        Some(Ok(Place::Inline(bytes))) => bytes.len() as u64,
        Some(Ok(Place::Extent(extent))) => extent.content.end - extent.content.start,
        Some(Ok(Place::Cell(_)) | Err(_)) | None => 0,
    }
}

/// What a [`super::Batch`] holds in memory for a sample's image.
pub fn bytes_fetched_ahead(sample: &Sample) -> u64 {
    match Place::of(sample, sample.part.as_ref()) {
        Ok(Place::Extent(extent)) if is_url(&sample.location) => extent.content.end - extent.header().start,
        Ok(Place::Cell(cell)) => {
            let span = cell.span.filter(|_| is_url(&sample.location)).map_or(0, |span| span.size);
            sample.size.min(limits::ROW_GROUP_BYTES).max(span.into())
        }
        Ok(Place::Extent(_) | Place::Inline(_)) | Err(_) => 0,
    }
}

/// How messages name a sample, so that a person can find it.
pub fn sample_name(sample: &Sample) -> String {
    let file = show(&sample.location);
    match sample.part.as_ref().and_then(|part| part.place.as_ref()) {
        Some(Wire::Member(member)) => format!("{} in {file}", show(&member.name)),
        Some(Wire::Cell(cell)) => format!("row {} of row group {} in {file}", cell.row, cell.row_group),
        Some(Wire::Inline(_)) if file.is_empty() => format!("image {}", sample.id),
        Some(Wire::Absent(key)) if !key.is_empty() => format!("{} in {file}", show(key)),
        Some(Wire::Inline(_) | Wire::Absent(_)) | None => file,
    }
}
