//! Where the bytes of a sample's image or field are, checked against what a client may claim.

use std::ops::Range;

use bytes::Bytes;
use feedmill_proto::v1::{ParquetCell, Part, part::Place as Wire};

use crate::{Error, Result, Sample, error::show, is_url, limits, tar_header};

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
            Some(Wire::Cell(cell)) => return Ok(Self::Cell(*cell)),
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
        if size > limits::SAMPLE_BYTES {
            return Err(Error::TooLarge { place: sample_name(sample), size, limit: limits::SAMPLE_BYTES });
        }
        match offset.checked_add(size) {
            Some(end) if end <= sample.file_size && (header_hash.is_none() || offset >= tar_header::SIZE) => {
                Ok(Self::Extent(Extent { content: offset..end, header_hash }))
            }
            _ => Err(Error::PastEnd { place: sample_name(sample) }),
        }
    }
}

impl Extent {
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

/// The bytes of a sample's encoded image. A read gives no more, except in Parquet, where this is a mean.
pub fn image_bytes(sample: &Sample) -> u64 {
    match sample.part.as_ref().and_then(|part| part.place.as_ref()) {
        Some(Wire::Inline(bytes)) => bytes.len() as u64,
        Some(Wire::Member(_) | Wire::Cell(_)) => sample.size,
        None => sample.file_size,
    }
}

/// The bytes of a sample's field. In Parquet they are not known ahead, and count as 0.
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
        Ok(Place::Cell(_)) => sample.size.min(limits::ROW_GROUP_BYTES),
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
        Some(Wire::Inline(_)) | None => file,
    }
}
