//! Files that cannot be decoded, and files that cannot be read.

use std::fs;

use feedmill_client::{Error, Job, OnError};

use crate::support::*;

const SAMPLES: u64 = 30;
const BAD: [u64; 5] = [0, 7, 8, 19, 29];

fn spoiled_dataset() -> tempfile::TempDir {
    let data = dataset(SAMPLES);
    BAD.iter().for_each(|&id| fs::write(file(data.path(), id, SAMPLES), "<html>").unwrap());
    data
}

fn skipping(job: Job) -> Job {
    Job { on_error: OnError::Skip.into(), ..job }
}

#[tokio::test]
async fn each_broken_file_fails_its_run_by_name_and_the_worker_serves_the_next_job() {
    let Some(broken) = shared_images("broken") else { return };
    let (data, out) = (dataset(3), tempfile::tempdir().unwrap());
    let cluster = Cluster::start(data.path(), 1).await;
    let files: Vec<_> = fs::read_dir(broken).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!files.is_empty());
    for source in files {
        let copy = data.path().join("class_1").join(source.file_name().unwrap());
        fs::copy(&source, &copy).unwrap();
        let mut run = cluster.run("examples/imagenet-val.json", data.path());
        let error = fail(run.args(["--batch-size", "1", "-o"]).arg(out.path().join("val.npz")));
        assert!(error.contains(copy.to_str().unwrap()), "{error}");
        assert_eq!(fs::read_dir(out.path()).unwrap().count(), 0, "a partial file is left");

        fs::remove_file(copy).unwrap();
        succeed(&mut cluster.run("examples/imagenet-val.json", data.path()));
    }
}

#[tokio::test]
async fn skipped_rows_get_the_same_invalid_substitutes_at_any_batch_size() {
    let (clean, data) = (dataset(SAMPLES), spoiled_dataset());
    let cluster = Cluster::start(data.path().parent().unwrap(), 1).await;
    let expected = rest_of_epoch(&mut cluster.open(job(clean.path(), 8)).await).await;

    let mut loader = cluster.open(skipping(job(data.path(), 8))).await;
    let (mut seen, mut reported) = (Vec::new(), Vec::new());
    while let Some(batch) = loader.next().await.unwrap() {
        seen.extend(rows(&batch));
        reported.extend(batch.bad_samples.iter().map(|bad| bad.name.clone()));
    }
    assert_eq!(seen.len(), expected.len());
    for (row, clean_row) in seen.iter().zip(&expected) {
        if BAD.contains(&clean_row.id) {
            assert!(!row.valid && !BAD.contains(&row.id));
        } else {
            assert_eq!(row, clean_row);
        }
    }
    reported.sort();
    reported.dedup();
    assert_eq!(reported, BAD.map(|id| file(data.path(), id, SAMPLES).display().to_string()));
    assert_eq!(rest_of_epoch(&mut cluster.open(skipping(job(data.path(), 1))).await).await, seen);
}

#[tokio::test]
async fn ranks_that_skip_a_truncated_file_take_equal_steps_and_report_it_once() {
    let data = dataset(100);
    let cut = file(data.path(), 41, 100);
    fs::File::options().write(true).open(&cut).unwrap().set_len(800).unwrap();
    let cluster = Cluster::start(data.path(), 1).await;
    let (mut valid, mut reported) = (0, Vec::new());
    for rank in 0..4 {
        let mut loader = cluster.open(Job { rank, world_size: 4, ..skipping(job(data.path(), 5)) }).await;
        while let Some(batch) = loader.next().await.unwrap() {
            reported.extend(batch.bad_samples.into_iter().map(|bad| bad.name));
        }
        assert_eq!(loader.stats().batches, 5);
        valid += loader.stats().samples;
    }
    assert_eq!((valid, reported), (99, vec![cut.display().to_string()]));
}

#[tokio::test]
async fn skipping_ends_at_the_error_budget() {
    let data = spoiled_dataset();
    let cluster = Cluster::start(data.path(), 1).await;
    let job = |budget| Job { error_budget: Some(budget), ..skipping(job(data.path(), 30)) };
    assert!(cluster.open(job(5)).await.next().await.is_ok());
    assert!(matches!(cluster.open(job(4)).await.next().await, Err(Error::OverBudget { budget: 4, .. })));
}

#[tokio::test]
async fn a_file_that_vanishes_fails_the_job_by_name_and_is_never_skipped() {
    let data = dataset(6);
    let mut cluster = Cluster::start(data.path(), 0).await;
    let mut loader = cluster.open(skipping(job(data.path(), 6))).await;
    let gone = file(data.path(), 2, 6);
    fs::remove_file(&gone).unwrap();
    cluster.grow_to(1).await;
    let error = loader.next().await.unwrap_err();
    assert!(
        matches!(error, Error::Worker { .. }) && error.to_string().contains(gone.to_str().unwrap()),
        "{error}"
    );
}
