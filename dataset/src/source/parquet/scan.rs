//! Reads a row group through, to learn where its values lie and how to tell later that they have not changed.

use std::sync::{Arc, LazyLock};

use feedmill_proto::v1::{ParquetChunk, ParquetSpan};
use parking_lot::Mutex;
use parquet::{basic::Type, file::metadata::ParquetMetaData};
use prost::Message;
use tokio::sync::Semaphore;

use crate::{
    Result,
    manifest::{Block, Column, Notes},
    parquet_file::{self, span},
    recent::Recent,
    source::Indexing,
    storage::Object,
    tasks::blocking,
};

/// The most that one listing holds of row groups at a time, unless one alone is more.
const SCANNING_MIB: u32 = 768;
/// A field's chunk up to this size costs about as much to decode whole as an image does to read.
const SMALL_CHUNK: i64 = 256 << 10;

const REMEMBERED_BYTES: u64 = 128 << 20;

/// A file's content, a row group, and the columns.
type Key = (blake3::Hash, u32, Vec<u32>);

/// Each job lists its dataset anew, and must not have to read unchanged files through again.
static REMEMBERED: LazyLock<Mutex<Recent<Key, Arc<Scanned>>>> =
    LazyLock::new(|| Mutex::new(Recent::new(REMEMBERED_BYTES)));

#[derive(Clone)]
pub(in crate::source) struct ScanMemory(Arc<Semaphore>);

impl ScanMemory {
    pub fn new() -> Self {
        Self(Semaphore::new(SCANNING_MIB as usize).into())
    }
}

pub(super) struct File {
    pub object: Object,
    pub footer: ParquetMetaData,
    pub footer_checksum: u32,
    content: Option<blake3::Hash>,
}

pub(super) struct Scanned {
    pub block: Block,
    /// Each row's, for the columns whose values can be read alone.
    spans: Vec<(u32, Vec<ParquetSpan>)>,
}

impl File {
    pub async fn open(object: Object) -> Result<Self> {
        let content = object.content_key();
        let (footer, footer_checksum) = parquet_file::read_footer(&object).await?;
        Ok(Self { object, footer, footer_checksum, content })
    }

    /// Empty if there is no such `column`.
    pub async fn labels(&self, group: u32, column: Option<u32>) -> Result<parquet_file::Column> {
        let Some(column) = column else { return Ok(Vec::new()) };
        parquet_file::read_column(&self.object, &self.footer, group, column, None).await
    }

    /// The image is the first of the `columns`.
    pub async fn scan(&self, job: &Indexing, group: u32, columns: &[Column]) -> Result<Arc<Scanned>> {
        let key =
            self.content.map(|content| (content, group, columns.iter().map(|column| column.index).collect()));
        if let Some(scanned) = key.as_ref().and_then(|key| REMEMBERED.lock().get(key).cloned()) {
            return Ok(scanned);
        }
        let scanned = Arc::new(self.read_through(job, group, columns).await?);
        if let Some(key) = key {
            REMEMBERED.lock().insert(key, scanned.clone(), scanned.memory());
        }
        Ok(scanned)
    }

    async fn read_through(&self, job: &Indexing, group: u32, columns: &[Column]) -> Result<Scanned> {
        let chunk = |column: &Column| parquet_file::chunk(&self.object, &self.footer, group, column.index);
        let (chunks, rows): (Vec<_>, Vec<_>) = columns.iter().map(chunk).collect::<Result<_>>()?;
        let (rows, bytes) = (rows[0], chunks[0].uncompressed_size() as u64);
        let block = Block { rows: rows as u64, bytes, chunks: Vec::new() };
        let mut scanned = Scanned { block, spans: Vec::new() };
        if rows == 0 {
            return Ok(scanned);
        }

        let held: i64 = chunks.iter().map(|chunk| chunk.compressed_size() + chunk.uncompressed_size()).sum();
        let _room = job.scan_memory.0.acquire_many((held >> 20).clamp(1, SCANNING_MIB.into()) as u32).await;
        let ranges = chunks.iter().map(|chunk| parquet_file::range_of(chunk)).collect();
        let contents = self.object.read_ranges(ranges, |_, _| Ok(())).await?;
        for (place, (chunk, content)) in chunks.into_iter().zip(contents).enumerate() {
            let is_binary =
                chunk.column_type() == Type::BYTE_ARRAY && chunk.column_descr().max_rep_level() == 0;
            if place == 0 || is_binary && chunk.uncompressed_size() > SMALL_CHUNK {
                match span::locate(&self.object, chunk, rows, content.clone()).await {
                    Ok(spans) => scanned.spans.extend(spans.map(|spans| (columns[place].index, spans))),
                    Err(error) if place == 0 => return Err(error),
                    // It fails only the jobs that ask for that field.
                    Err(_) => {}
                }
            }
            scanned.block.chunks.push(ParquetChunk {
                checksum: blocking(move || Ok(crc32fast::hash(&content))).await?,
                footer_checksum: self.footer_checksum,
                size: chunk.uncompressed_size() as u64,
                column_size: 0,
            });
        }
        Ok(scanned)
    }
}

impl Scanned {
    fn memory(&self) -> u64 {
        const OVERHEAD: usize = 256;
        let spans: usize = self.spans.iter().map(|(_, spans)| size_of_val(&spans[..])).sum();
        (OVERHEAD + size_of_val(&self.block.chunks[..]) + spans) as u64
    }

    pub fn notes(&self, row: usize) -> Vec<u8> {
        let spans = self.spans.iter().map(|(column, spans)| (*column, spans[row])).collect();
        Notes { spans, ..Notes::default() }.encode_to_vec()
    }
}
