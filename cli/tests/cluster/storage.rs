//! A failure of storage is retried or reported, and never taken for a bad sample.

use std::{fs, path::Path};

use feedmill_client::{Error, Job, OnError};

use crate::{
    dataset_support::server::{Fault, Server as Web},
    support::*,
};

fn skipping(data: &Path) -> Job {
    Job { on_error: OnError::Skip.into(), ..job(data, 4) }
}

async fn an_epoch_is_the_same_after(faults: Vec<Fault>) {
    let data = dataset(SAMPLES);
    let line = |id| format!("{} {}\n", file(Path::new(""), id, SAMPLES).display(), label(id, SAMPLES));
    fs::write(data.path().join("list.txt"), String::from_iter((0..SAMPLES).map(line))).unwrap();
    let web = Web::start(data.path()).await;
    let root = Path::new(&web.url);
    let cluster = Cluster::start(root, 1).await;
    let run = Run::start_job(skipping(&root.join("list.txt")), cluster.options()).await;
    web.inject(faults);
    assert_eq!(run.finish().await.bad_samples, 0);
    assert!(web.state.lock().faults.is_empty());
}

#[tokio::test]
async fn a_store_that_answers_503_or_reads_short_changes_nothing() {
    an_epoch_is_the_same_after([vec![Fault::Status(503); 8], vec![Fault::Short; 8]].concat()).await;
}

#[tokio::test]
#[ignore = "waits 20 seconds for the store"]
async fn a_store_that_stalls_changes_nothing() {
    an_epoch_is_the_same_after(vec![Fault::Stall, Fault::StallMidway]).await;
}

#[tokio::test]
async fn a_file_that_changes_mid_run_is_reported_in_its_turn() {
    let data = dataset(SAMPLES);
    let cluster = Cluster::start(data.path(), 1).await;
    let mut run = Run::start_job(skipping(data.path()), cluster.options()).await;
    let changed = file(data.path(), undisturbed().await[81].id, SAMPLES);
    fs::write(&changed, "<html>").unwrap();
    run.take(19).await;
    let error = run.loader.next().await.unwrap_err();
    let names_it = error.to_string().contains(changed.to_str().unwrap());
    assert!(matches!(error, Error::Worker { .. }) && names_it, "{error}");
    assert_eq!(run.loader.stats().bad_samples, 0);
}
