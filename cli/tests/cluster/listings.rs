//! A new job sees the dataset as it is now. Only the ranks of one job share a listing.

use std::{
    fs,
    path::Path,
    time::{Duration, SystemTime},
};

use feedmill_client::{Job, Loader};

use crate::support::*;

/// Rewrites a list of four files with one label, and gives a job on it.
fn relabel(data: &Path, label: i64) -> Job {
    let rows = (0..4).map(|id| format!("{},{label}\n", file(Path::new(""), id, 4).display()));
    fs::write(data.join("list.csv"), "path,label\n".to_owned() + &String::from_iter(rows)).unwrap();
    job(&data.join("list.csv"), 1)
}

async fn label_of(loader: &Loader) -> i64 {
    loader.labels().await.unwrap()[0]
}

#[tokio::test]
async fn a_new_job_sees_a_rewritten_list_while_an_older_one_keeps_its_own() {
    let data = dataset(4);
    let cluster = Cluster::start(data.path(), 0).await;
    let mut older = cluster.open(relabel(data.path(), 1)).await;
    let newer = cluster.open(relabel(data.path(), 2)).await;
    older.set_epoch(5).await.unwrap();
    assert_eq!([label_of(&older).await, label_of(&newer).await], [1, 2]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn ranks_on_two_coordinators_share_each_new_jobs_listing_whichever_comes_first() {
    let (data, redis) = (dataset(4), Redis::start().await);
    let coordinators = [(); 2].map(|()| redis.coordinator("127.0.0.1:0", data.path()));
    let mut loaders = Vec::new();
    for (label, rank) in (0..).zip([0, 1, 1, 0, 0, 1]) {
        let job = Job { rank, world_size: 2, ..relabel(data.path(), label) };
        let mut loader = Loader::open(job, options(&coordinators[rank as usize].address)).await.unwrap();
        // That opens the job again, which must neither count as a new one nor lose the rank's place.
        loader.set_epoch(1).await.unwrap();
        assert_eq!(label_of(&loader).await, label / 2 * 2);
        loaders.push(loader);
    }
}

#[tokio::test]
async fn a_job_that_ended_before_its_second_rank_came_leaves_no_listing_for_it() {
    let data = dataset(4);
    let cluster = Cluster::start(data.path(), 0).await;
    let _other_job = cluster.open(relabel(data.path(), 1)).await;
    drop(cluster.open(Job { rank: 0, world_size: 2, ..relabel(data.path(), 1) }).await);
    until("it has ended", async || cluster.coordinator.metric("feedmill_ranks") == 1.0).await;
    let rerun = cluster.open(Job { rank: 1, world_size: 2, ..relabel(data.path(), 2) }).await;
    assert_eq!(label_of(&rerun).await, 2);
}

#[tokio::test]
async fn a_job_that_reopens_never_takes_the_listing_of_files_that_were_rewritten_with_their_sizes() {
    let data = dataset(4);
    let mut cluster = Cluster::start_at(&own_address().to_string(), data.path(), 0).await;
    let mut older = cluster.open(job(data.path(), 1)).await;
    let (file, later) = (file(data.path(), 0, 4), SystemTime::now() + Duration::from_secs(1));
    fs::File::options().write(true).open(file).unwrap().set_modified(later).unwrap();
    let mut newer = cluster.open(job(data.path(), 1)).await;
    assert_eq!(older.info().manifest_digest, newer.info().manifest_digest);

    cluster.restart_coordinator();
    newer.set_epoch(1).await.unwrap();
    let error = older.set_epoch(1).await.unwrap_err().to_string();
    assert!(error.contains("some were written again"), "{error}");
}
