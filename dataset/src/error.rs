//! What can go wrong with a dataset. None of it is a verdict on a sample's content.

use std::io;

use rustix::io::Errno;

use crate::{ListProblem, limits};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Who can put an [`Error`] right, which decides its status code and whether to try again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// The data roots or the storage's own permissions forbid the read.
    Denied,
    NotFound,
    /// The dataset or the options are wrong, and will be wrong again.
    Invalid,
    /// A file is no longer what was indexed.
    Changed,
    /// The storage failed. Another try, or another machine, may succeed.
    Storage,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(
        "{place} is outside the data roots; name a place under one, or start the servers with another --data-root"
    )]
    OutsideRoots { place: String },
    #[error("{place} is not an absolute path; give the whole path as the servers see it")]
    RelativePath { place: String },
    #[error("cannot use {place} as a data root: {cause}; name a folder that exists")]
    BadRoot { place: String, cause: io::Error },
    #[error("cannot read {place}: {cause}")]
    Read { place: String, cause: io::Error },
    #[error("cannot write {place}: {cause}")]
    Write { place: String, cause: io::Error },
    #[error("{place} is not a regular file; pipes, devices and folders cannot be samples")]
    NotAFile { place: String },
    #[error(
        "{place} has {found} bytes but had {indexed} when it was indexed; restore it, or index the dataset again"
    )]
    Resized { place: String, indexed: u64, found: u64 },
    #[error("{place} has {size} bytes, past the limit of {limit}; remove it or make it smaller")]
    TooLarge { place: String, size: u64, limit: u64 },
    #[error("{place} has been written again since it was indexed; restore it, or index the dataset again")]
    Rewritten { place: String },
    #[error("{place} refers to bytes outside its file; the file or its manifest is damaged")]
    PastEnd { place: String },
    #[error("a batch would fetch more than {} bytes; use smaller batches", limits::BATCH_BYTES)]
    HugeBatch,
    #[error("the cache in {place} is in use by another process; give each worker a folder of its own")]
    CacheInUse { place: String },
    #[error(
        "these Parquet files can only be decoded in large pieces, so shuffling them takes {size} bytes in {folder}, where \
         the worker may use {room}; set its TMPDIR to a disk with twice as much free as is needed, or write the files with snappy"
    )]
    NoScratchRoom { folder: String, size: u64, room: u64 },

    #[error("cannot use the URL {place}: {cause}")]
    BadUrl { place: String, cause: &'static str },
    #[error("cannot set up the store of {place}: {cause}; check its AWS_, GOOGLE_ or AZURE_ variables")]
    StoreSettings { place: String, cause: Box<dyn std::error::Error + Send + Sync> },
    #[error(
        "{place} redirects outside the data roots; add the place that it leads to as another --data-root"
    )]
    RedirectOutside { place: String },
    #[error("the server of {place} does not answer range requests, which shards need; use one that does")]
    NoRanges { place: String },

    #[error("{place}, line {line}: {problem}")]
    List { place: String, line: u64, problem: ListProblem },
    #[error(
        "{place}: the label {label:?} is not a whole number; make the labels all whole numbers or all names, or give a class map"
    )]
    BadLabel { place: String, label: String },
    #[error("the classes {:?} ({}) and {:?} ({}) look like one; spell them the same, or give a class map that has both", names[0], places[0], names[1], places[1])]
    AlikeClasses { places: [String; 2], names: [String; 2] },
    #[error(
        "{place}: a label is a JSON object, which is no class name; set label_field to a column, or to a shard's key such as json.label"
    )]
    ObjectLabel { place: String },
    #[error(
        "{name} has no label, nor has any other sample, and the pipeline needs one; set label_field, use a dataset with labels, \
         or remove that output{}",
        warnings.iter().flat_map(|warning| [". ", warning]).collect::<String>()
    )]
    NoLabels { name: String, warnings: Vec<String> },
    #[error(
        "the class map starts with {line:?}, which is no class of {place}; if that is a title, remove it or put # before it, \
         and if it is a class, write the map as a JSON list"
    )]
    TitleOrClass { place: String, line: String },
    #[error(
        "{place} holds shards of several splits, such as {:?} and {:?}; choose with a pattern, such as train-*.parquet, or *.tar for all",
        shards[0], shards[1]
    )]
    MixedSplits { place: String, shards: [String; 2] },
    #[error(
        "the folders {folders:?} of {place} are splits, not classes; name one of them, or give a class map if they are the classes"
    )]
    SplitsAsClasses { place: String, folders: Vec<String> },
    #[error("{place} holds no samples: {warning}")]
    AllLeftOut { place: String, warning: String },
    #[error("{place} holds {what}; choose with a pattern, such as train-*.parquet or *.jpg")]
    MixedFolder { place: String, what: &'static str },
    #[error("{place} names more than {} files, or is too long; name their folder instead", limits::SHARDS)]
    TooManyShards { place: String },
    #[error("{place} is not a tar or Parquet shard; a pattern names shards or images")]
    NotShards { place: String },
    #[error(
        "{place} is a {format} file, which cannot be read sample by sample; unpack it, or save a list as CSV"
    )]
    Packed { place: String, format: &'static str },
    #[error("{place} is not a whole tar file: it is damaged or cut short at byte {offset}; copy it again")]
    BadTar { place: String, offset: u64 },
    #[error(
        "the sample {name} has no image among {members:?}, nor has any other; name the member that is one in image_field"
    )]
    NoImages { name: String, members: Vec<String> },
    #[error("{place}: the sample {key:?} {problem}")]
    BadTarSample { place: String, key: String, problem: String },
    #[error("cannot read {place} as Parquet: {cause}; copy it again, or rewrite it with snappy or zstd")]
    BadParquet { place: String, cause: String },
    #[error(
        "{place} has a row group of more than {} bytes or {} rows; write it with a smaller row_group_size, such as 100",
        limits::ROW_GROUP_BYTES,
        limits::ROW_GROUP_ROWS
    )]
    HugeRowGroup { place: String },
    #[error("{place} has no clear {role} column; set {role}_field to one of {columns:?}")]
    NoColumn { place: String, role: &'static str, columns: Vec<String> },
    #[error("the column {name:?} {problem}")]
    BadColumn { name: String, problem: String },
    #[error("the table that was sent is not the one that the job names")]
    DamagedTable,
    #[error("no sample of the dataset has the field {field:?}; its fields are {fields:?}")]
    NoField { field: String, fields: Vec<String> },
    #[error("{place} holds no image bytes; write it with the images embedded, or give their paths as a list")]
    ImagesNotEmbedded { place: String },
    #[error("{place} has other columns or classes than the first shard; name shards of one dataset")]
    OtherSchema { place: String },
    #[error(
        "the manifest {place} has other labels than the class map; index the dataset again with that map"
    )]
    ManifestClasses { place: String },
    #[error("cannot start threads for indexing: {0}")]
    Threads(rayon::ThreadPoolBuildError),

    #[error("{place} holds no samples; name a folder of images or of class folders, a list, or shards")]
    NoSamples { place: String },
    #[error(
        "the class folder {place} holds no images; remove it, or give a class map so that the labels are certain"
    )]
    EmptyClass { place: String },
    #[error("the class {class:?} of {place} is not in the class map; add it there, or remove its samples")]
    UnknownClass { place: String, class: String },
    #[error("{place} leads back to a folder that contains it; remove the symlink that makes the loop")]
    FolderLoop { place: String },
    #[error("{place} is more than {} folders deep; flatten the dataset", limits::FOLDER_DEPTH)]
    TooDeep { place: String },
    #[error("{place} is not a whole Feedmill manifest; make it again with `feedmill index`")]
    DamagedManifest { place: String },
    #[error(
        "{place} is a manifest of version {version}, which this release cannot read; upgrade Feedmill, or run `feedmill index` again"
    )]
    ManifestVersion { place: String, version: u32 },
    #[error("indexing was cancelled")]
    Cancelled,

    #[error("there are {weights} sample weights for {rows} samples; give one for each")]
    WeightCount { weights: usize, rows: u64 },
    #[error("the weight of sample {row} is {weight}; weights must be finite and not negative")]
    BadWeight { row: usize, weight: f64 },
    #[error("every sample weight is 0; make at least one positive")]
    ZeroWeights,
    #[error(
        "the epoch draws {draws} samples without replacement, but only {rows} have a positive weight; shorten the epoch, or draw with replacement"
    )]
    TooFewWeighted { draws: u64, rows: u64 },
    #[error("the sampler chose row {row}, but the dataset has {rows} samples; rows count from 0")]
    NoSuchRow { row: u64, rows: u64 },
    #[error("given rows cannot also be drawn by weight or with replacement; leave out one or the other")]
    RowsAndDraws,
    #[error(
        "there is no shard {index} of {count} in {rows} samples; count from 0, and make fewer shards than samples"
    )]
    NoSuchShard { index: u32, count: u32, rows: u64 },
    #[error(
        "the pipeline reads a shard of its own; give no weights, rows, repeats or epoch length, or remove its shards"
    )]
    ShardAndDraws,
    #[error("an epoch of {length} samples cannot be made; the most is {most}")]
    EpochLength { length: u64, most: u64 },
    #[error("the batch size is 0; it must be at least 1")]
    EmptyBatch,
    #[error("rank {rank} is not in a world of size {world_size}; ranks count from 0")]
    BadRank { rank: u32, world_size: u32 },
    #[error(
        "position {start} is past the end of an epoch of {length} samples; resume with the options that made the checkpoint"
    )]
    StartPastEnd { start: u64, length: u64 },
}

impl Error {
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::OutsideRoots { .. } | Self::RedirectOutside { .. } => ErrorKind::Denied,
            Self::List { problem: ListProblem::File(error) | ListProblem::Absent(error), .. } => error.kind(),
            Self::List { problem: ListProblem::NotAList(kind), .. } => *kind,
            Self::Read { cause, .. } | Self::Write { cause, .. } => match cause.kind() {
                io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => ErrorKind::NotFound,
                io::ErrorKind::PermissionDenied => ErrorKind::Denied,
                io::ErrorKind::InvalidInput | io::ErrorKind::InvalidFilename => ErrorKind::Invalid,
                _ if Errno::from_io_error(cause) == Some(Errno::LOOP) => ErrorKind::Invalid,
                _ => ErrorKind::Storage,
            },
            Self::Resized { .. } | Self::Rewritten { .. } => ErrorKind::Changed,
            Self::Cancelled | Self::Threads(_) => ErrorKind::Storage,
            _ => ErrorKind::Invalid,
        }
    }

    pub(crate) fn read(place: &[u8], cause: impl Into<io::Error>) -> Self {
        Self::Read { place: show(place), cause: cause.into() }
    }
}

/// A path or name as messages print it.
pub(crate) fn show(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
