//! Fetches the parts of a batch that a blocking read of a local file cannot give.

use std::{
    collections::BTreeMap,
    iter,
    sync::{
        OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use feedmill_proto::v1::ParquetCell;
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};

use super::{
    Reader,
    place::{Extent, Place, check_label, label_range},
};
use crate::{
    Error, Result, Sample, is_url, limits,
    storage::{Listed, Object},
};

/// How many Parquet chunks one batch holds at a time, whether or not the cache has room for them.
const CHUNKS_AT_ONCE: usize = 16;

#[derive(Clone)]
pub(super) enum Fetched {
    Value(Bytes),
    /// That of a Parquet value, which the thread that reads it decompresses.
    Span(Bytes),
}

/// Slots of the result, each with its bytes.
type Filled = Vec<(usize, Option<Bytes>)>;

/// What a batch needs of one file, or of one column of a row group: each item with its slot.
struct Needs<'a, T> {
    /// Any of the samples in the file.
    sample: &'a Sample,
    items: Vec<(usize, T)>,
}

/// One slot for each sample's image and each of its `fields`.
pub(super) async fn fetch(
    reader: &Reader,
    samples: &[Sample],
    fields: &[String],
) -> Result<Vec<Option<Fetched>>> {
    let width = 1 + fields.len();
    let (mut files, mut chunks, taken) = (BTreeMap::new(), BTreeMap::new(), AtomicU64::new(0));
    let (mut is_span, room) = (vec![false; samples.len() * width], OnceLock::new());
    let room = || *room.get_or_init(|| reader.cells.room());
    for (index, sample) in samples.iter().enumerate() {
        let file = (&sample.location, sample.file_size, Listed::of_sample(sample));
        let named = (1..).zip(fields).filter_map(|(slot, name)| Some((slot, Some(sample.fields.get(name)?))));
        for (slot, part) in iter::once((0, sample.part.as_ref())).chain(named) {
            let (image_of, slot) = ((slot == 0).then_some(sample), index * width + slot);
            let extent = match Place::of(sample, part) {
                Ok(Place::Cell(cell)) if reader.cells.serves(&cell, room) => {
                    let chunk = chunks.entry((file, cell.row_group, cell.column));
                    chunk.or_insert(Needs { sample, items: Vec::new() }).items.push((slot, cell));
                    continue;
                }
                Ok(Place::Cell(ParquetCell { span: Some(span), .. })) if span.size > 0 => {
                    is_span[slot] = true;
                    Extent::of_span(&span)
                }
                Ok(Place::Extent(extent)) => extent,
                // The read reports an error, as that sample's alone.
                Ok(_) | Err(_) => continue,
            };
            if is_url(&sample.location) {
                let label_size =
                    image_of.and_then(|sample| sample.label_member).map_or(0, |label| label.size);
                take(&taken, extent.content.end - extent.content.start + u64::from(label_size))?;
                files
                    .entry(file)
                    .or_insert(Needs { sample, items: Vec::new() })
                    .items
                    .push((slot, (extent, image_of)));
            }
        }
    }
    let used = |needs: &Needs<_>| needs.sample.size.saturating_mul(needs.items.len() as u64);
    reader.cells.check_room(chunks.values().map(|needs| (&needs.items[0].1, used(needs))), room)?;

    let files: Vec<_> = files.into_values().map(|needs| fetch_extents(reader, needs)).collect();
    let chunks: Vec<_> = chunks.into_values().map(|needs| fetch_cells(reader, needs, &taken)).collect();
    let chunks = stream::iter(chunks).buffer_unordered(CHUNKS_AT_ONCE).try_collect::<Vec<_>>();
    let (files, chunks) = futures::try_join!(try_join_all(files), chunks)?;
    let mut fetched = vec![None; samples.len() * width];
    for (slot, bytes) in files.into_iter().chain(chunks).flatten() {
        fetched[slot] = bytes.map(if is_span[slot] { Fetched::Span } else { Fetched::Value });
    }
    Ok(fetched)
}

fn take(taken: &AtomicU64, bytes: u64) -> Result<()> {
    if taken.fetch_add(bytes, Relaxed) + bytes > limits::BATCH_BYTES { Err(Error::HugeBatch) } else { Ok(()) }
}

/// An image's extent comes with its sample.
async fn fetch_extents(reader: &Reader, needs: Needs<'_, (Extent, Option<&Sample>)>) -> Result<Filled> {
    let object = Object::of_sample(&reader.access, needs.sample, reader.disk_cache.clone()).await?;
    // Where the shard is surely the one that was listed, so are its labels.
    let samples = needs.items.iter().filter(|_| !Listed::of_sample(needs.sample).is_exact());
    let mut labels = Vec::new();
    for sample in samples.filter_map(|&(_, (_, sample))| sample) {
        labels.extend(label_range(sample)?.map(|range| (sample, range)));
    }
    let extents = needs.items.iter().map(|(_, (extent, _))| extent.header().start..extent.content.end);
    let ranges = extents.chain(labels.iter().map(|(_, range)| range.clone())).collect();
    let check = |index: usize, bytes: &[u8]| match needs.items.get(index) {
        Some((_, (extent, _))) => extent.check_header(&object.location, bytes),
        None => check_label(labels[index - needs.items.len()].0, bytes),
    };
    let pieces = object.read_ranges(ranges, check).await?;
    let filled = needs.items.iter().zip(pieces);
    Ok(filled
        .map(|((slot, (extent, _)), piece)| (*slot, Some(piece.slice(extent.header().count()..))))
        .collect())
}

async fn fetch_cells(reader: &Reader, needs: Needs<'_, ParquetCell>, taken: &AtomicU64) -> Result<Filled> {
    let object = Object::of_sample(&reader.access, needs.sample, reader.disk_cache.clone()).await?;
    let (slots, rows): (Vec<_>, Vec<_>) =
        needs.items.iter().map(|(slot, cell)| (*slot, cell.row as usize)).unzip();
    let values = reader.cells.read(&object, &needs.items[0].1, &rows, |bytes| take(taken, bytes)).await?;
    Ok(slots.into_iter().zip(values).collect())
}
