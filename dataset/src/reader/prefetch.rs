//! Fetches the parts of a batch that a blocking read of a local file cannot give.

use std::{
    collections::BTreeMap,
    iter,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};

use super::{
    Reader,
    place::{Extent, Place},
};
use crate::{Error, Result, Sample, is_url, limits, storage::Object};

/// How many Parquet columns one batch holds at a time, whether or not the cache has room for them.
const COLUMNS_AT_ONCE: usize = 16;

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
) -> Result<Vec<Option<Bytes>>> {
    let width = 1 + fields.len();
    let (mut files, mut columns, taken) = (BTreeMap::new(), BTreeMap::new(), AtomicU64::new(0));
    for (index, sample) in samples.iter().enumerate() {
        let file = (&sample.location, sample.file_size, sample.generation);
        let named = (1..).zip(fields).filter_map(|(slot, name)| Some((slot, Some(sample.fields.get(name)?))));
        for (slot, part) in iter::once((0, sample.part.as_ref())).chain(named) {
            let slot = index * width + slot;
            match Place::of(sample, part) {
                Ok(Place::Extent(extent)) if is_url(&sample.location) => {
                    take(&taken, extent.content.end - extent.content.start)?;
                    files
                        .entry(file)
                        .or_insert(Needs { sample, items: Vec::new() })
                        .items
                        .push((slot, extent));
                }
                Ok(Place::Cell(cell)) => {
                    let column = columns.entry((file, cell.row_group, cell.column));
                    column.or_insert(Needs { sample, items: Vec::new() }).items.push((slot, cell.row));
                }
                // The read reports an error, as that sample's alone.
                Ok(_) | Err(_) => {}
            }
        }
    }

    let files: Vec<_> = files.into_values().map(|needs| fetch_extents(reader, needs)).collect();
    // A batch across two shuffle windows needs more than the cache holds. What is there goes first, or the new
    // window would push it out, and it would in turn push out the new one.
    let mut columns = Vec::from_iter(columns);
    columns
        .sort_by_cached_key(|((_, group, column), needs)| !reader.cells.touch(needs.sample, *group, *column));
    let columns: Vec<_> = columns
        .into_iter()
        .map(|((_, group, column), needs)| fetch_cells(reader, needs, (group, column), &taken))
        .collect();
    let columns = stream::iter(columns).buffer_unordered(COLUMNS_AT_ONCE).try_collect::<Vec<_>>();
    let (files, columns) = futures::try_join!(try_join_all(files), columns)?;
    let mut fetched = vec![None; samples.len() * width];
    for (slot, bytes) in files.into_iter().chain(columns).flatten() {
        fetched[slot] = bytes;
    }
    Ok(fetched)
}

fn take(taken: &AtomicU64, bytes: u64) -> Result<()> {
    if taken.fetch_add(bytes, Relaxed) + bytes > limits::BATCH_BYTES { Err(Error::HugeBatch) } else { Ok(()) }
}

async fn fetch_extents(reader: &Reader, needs: Needs<'_, Extent>) -> Result<Filled> {
    let object = Object::of_sample(&reader.access, needs.sample, reader.disk_cache.clone()).await?;
    let ranges = needs.items.iter().map(|(_, extent)| extent.header().start..extent.content.end).collect();
    let check = |index: usize, bytes: &[u8]| needs.items[index].1.check_header(&object.location, bytes);
    let pieces = object.read_ranges(ranges, check).await?;
    let filled = needs.items.iter().zip(pieces);
    Ok(filled.map(|((slot, extent), piece)| (*slot, Some(piece.slice(extent.header().count()..)))).collect())
}

async fn fetch_cells(
    reader: &Reader,
    needs: Needs<'_, u64>,
    (group, column): (u32, u32),
    taken: &AtomicU64,
) -> Result<Filled> {
    let object = Object::of_sample(&reader.access, needs.sample, reader.disk_cache.clone()).await?;
    let values = reader.cells.column(&object, group, column).await?;
    let filled = needs.items.into_iter().map(|(slot, row)| {
        let value = values.get(row as usize).ok_or_else(|| Error::Rewritten { place: object.place() })?;
        take(taken, value.as_ref().map_or(0, Bytes::len) as u64)?;
        // A copy, so that the batch does not keep the whole row group alive.
        Ok((slot, value.as_deref().map(Bytes::copy_from_slice)))
    });
    filled.collect()
}
