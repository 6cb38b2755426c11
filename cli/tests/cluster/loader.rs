//! Ranks, epochs, checkpoints and the memory of batches.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use feedmill_client::{
    Allocator, Checkpoint, CheckpointError, Error, Form, Job, LastBatch, Loader, Memory, Options,
    PipelineChange, Position,
};
use feedmill_pipeline::DType;

use crate::support::*;

#[tokio::test]
async fn ranks_take_equal_steps_and_each_sample_once() {
    let data = dataset(21);
    let cluster = Cluster::start(data.path(), 1).await;
    let mut expected = rest_of_epoch(&mut cluster.open(job(data.path(), 21)).await).await;
    expected.sort();

    for (world_size, last_batch, steps) in
        [(2, LastBatch::Short, 6), (8, LastBatch::Short, 2), (4, LastBatch::Pad, 3)]
    {
        let mut seen = Vec::new();
        for rank in 0..world_size {
            let job = Job { rank, world_size, last_batch: last_batch.into(), ..job(data.path(), 2) };
            let mut loader = cluster.open(job).await;
            seen.extend(rest_of_epoch(&mut loader).await);
            assert_eq!((loader.stats().batches, loader.info().batches_per_epoch), (steps, steps));
        }
        seen.retain(|row| row.valid);
        seen.sort();
        assert_eq!(seen, expected, "{world_size} ranks");
    }
}

#[tokio::test]
async fn a_checkpoint_at_any_step_resumes_on_another_world_size() {
    let data = dataset(14);
    let cluster = Cluster::start(data.path(), 1).await;
    let mut loader = cluster.open(job(data.path(), 4)).await;
    let epochs = [rest_of_epoch(&mut loader).await, rest_of_epoch(&mut loader).await];
    assert_ne!(epochs[0], epochs[1]);

    loader.set_epoch(1).await.unwrap();
    let mut before = Vec::new();
    while let Some(batch) = loader.next().await.unwrap() {
        before.extend(rows(&batch));
        let stored = serde_json::to_string(&loader.checkpoint()).unwrap();
        let checkpoint: Checkpoint = serde_json::from_str(&stored).unwrap();
        let mut seen = before.clone();
        for rank in 0..3 {
            let mut resumed = cluster.open(Job { rank, world_size: 3, ..job(data.path(), 5) }).await;
            resumed.restore(&checkpoint, PipelineChange::Refuse).await.unwrap();
            seen.extend(rest_of_epoch(&mut resumed).await.into_iter().filter(|row| row.valid));
            assert_eq!(resumed.position(), Position { epoch: 2, offset: 0 });
        }
        assert_eq!(seen, epochs[1]);
    }
    assert_eq!(before, epochs[1]);
}

#[tokio::test]
async fn a_checkpoint_of_another_job_is_refused_with_the_reason() {
    let data = dataset(9);
    let cluster = Cluster::start(data.path(), 0).await;
    let checkpoint = cluster.open(job(data.path(), 4)).await.checkpoint();
    std::fs::write(data.path().join("list.txt"), "class_0/0000.jpg 0").unwrap();
    let others = [
        (job(&data.path().join("list.txt"), 4), CheckpointError::Dataset),
        (Job { seed: Some(8), ..job(data.path(), 4) }, CheckpointError::Order),
        (job_of_side(data.path(), 4, 20), CheckpointError::Pipeline),
    ];
    for (job, reason) in others {
        let mut loader = cluster.open(job).await;
        let error = loader.restore(&checkpoint, PipelineChange::Refuse).await.unwrap_err();
        assert!(matches!(&error, Error::Checkpoint(found) if *found == reason), "{error}");
        let allowed = loader.restore(&checkpoint, PipelineChange::Allow).await;
        assert_eq!(allowed.is_ok(), reason == CheckpointError::Pipeline);
    }
}

#[tokio::test]
async fn a_stored_checkpoint_on_large_parquet_finishes_its_epoch_in_windows() {
    let folder =
        std::fs::canonicalize(concat!(env!("CARGO_MANIFEST_DIR"), "/../python/tests/windowed")).unwrap();
    let stored: serde_json::Value =
        serde_json::from_slice(&std::fs::read(folder.join("checkpoint.json")).unwrap()).unwrap();
    let cluster = Cluster::start(&folder, 1).await;
    let job = Job { seed: None, ..job(&folder.join("sorted.parquet"), 16) };
    let mut checkpoint: Checkpoint = serde_json::from_value(stored["within"].clone()).unwrap();
    for batch in &stored["rest"].as_array().unwrap()[..2] {
        let mut loader = cluster.open(job.clone()).await;
        loader.restore(&checkpoint, PipelineChange::Allow).await.unwrap();
        let ids: Vec<_> = next_rows(&mut loader).await.iter().map(|row| row.id).collect();
        assert!(batch.as_str().unwrap().starts_with(&format!("{ids:?}")), "{ids:?}");
        checkpoint = loader.checkpoint();
    }
}

#[tokio::test]
async fn a_job_without_a_seed_takes_the_checkpoints() {
    let data = dataset(9);
    let cluster = Cluster::start(data.path(), 1).await;
    let mut seeded = cluster.open(job(data.path(), 4)).await;
    next_rows(&mut seeded).await;
    let mut unseeded = cluster.open(Job { seed: None, ..job(data.path(), 4) }).await;
    unseeded.restore(&seeded.checkpoint(), PipelineChange::Refuse).await.unwrap();
    assert_eq!(rest_of_epoch(&mut unseeded).await, rest_of_epoch(&mut seeded).await);
}

#[tokio::test]
async fn labels_and_classes_match_the_batches_and_prefetch_crosses_the_epochs_end() {
    let data = dataset(9);
    let cluster = Cluster::start(data.path(), 1).await;
    let mut loader = cluster.open(job(data.path(), 9)).await;
    let labels = loader.labels().await.unwrap();
    assert_eq!(labels, [0, 0, 0, 1, 1, 1, 2, 2, 2]);
    assert_eq!((loader.info().samples, loader.info().classes["class_2"]), (9, 2));

    let batch = loader.next().await.unwrap().unwrap();
    let expected: Vec<u8> = batch.ids.iter().flat_map(|&id| labels[id as usize].to_le_bytes()).collect();
    assert_eq!(batch.tensor("labels").unwrap().bytes(), expected);
    let prefetched = async {
        while loader.stats().ready == 0 {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(PATIENCE, prefetched).await.unwrap();
    assert_eq!(loader.position(), Position { epoch: 0, offset: 9 });
}

#[derive(Default)]
struct Counting(AtomicUsize);

impl Allocator for Counting {
    fn allocate(&self, bytes: usize) -> io::Result<Box<dyn Memory>> {
        self.0.fetch_add(1, Ordering::Relaxed);
        Ok(Box::new(vec![0xaa_u8; bytes]))
    }
}

#[tokio::test]
async fn dropped_batches_are_recycled_and_kept_ones_never_overwritten() {
    let data = dataset(24);
    let cluster = Cluster::start(data.path(), 1).await;
    let compact = cluster.open(job(data.path(), 12)).await.next().await.unwrap().unwrap();
    let allocator = Arc::new(Counting::default());
    let options = Options { form: Form::Declared, allocator: Some(allocator.clone()), ..cluster.options() };
    let mut loader = Loader::open(job(data.path(), 12), options).await.unwrap();

    let kept = loader.next().await.unwrap().unwrap();
    for _ in 0..15 {
        rest_of_epoch(&mut loader).await;
    }
    assert_eq!((compact.tensors[0].dtype(), kept.tensors[0].dtype()), (DType::U8, DType::F16));
    assert_eq!(kept.tensors[0].bytes(), compact.tensors[0].to_declared());
    // Two tensors each for the kept batch, the one being read and two ahead.
    assert!((4..=8).contains(&allocator.0.load(Ordering::Relaxed)));
}

#[tokio::test]
async fn sixty_four_ranks_share_one_listing_while_files_are_added() {
    let data = dataset(64);
    let cluster = Cluster::start(data.path(), 0).await;
    let mut ranks = Vec::new();
    for rank in 0..64 {
        ranks.push(cluster.open(Job { rank, world_size: 64, ..job(data.path(), 1) }).await);
        std::fs::write(data.path().join(format!("class_0/new_{rank}.jpg")), "").unwrap();
    }
    assert!(ranks.iter().all(|rank| rank.info() == ranks[0].info() && rank.info().samples == 64));
}
