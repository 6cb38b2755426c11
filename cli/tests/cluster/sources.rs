//! One dataset in every format, on disk and on a real S3 server.

use std::{fs, path::Path};

use feedmill_client::{Dataset, Job, Loader, Options, Sampling};

use crate::{
    dataset_support::{
        seaweed::{SECRET, Seaweed},
        written_by_python,
    },
    support::*,
};

const SOURCES: [&str; 4] = ["folders", "list.csv", "tar/train-{000..002}.tar", "parquet"];
const BUCKET: &str = "s3://bucket/data";

#[tokio::test]
async fn every_source_on_disk_and_on_s3_gives_the_same_tensors() {
    let (s3, data, cache) =
        (Seaweed::start(), written_by_python("every_format_of_images"), tempfile::tempdir().unwrap());
    s3.upload(data.path(), "data").await;
    let roots = format!("{},{BUCKET}", data.path().display());
    let start =
        |args: &[&str]| Server::start(feedmill().args(args).envs(s3.settings(SECRET)), Path::new(&roots));
    let replica = || start(&["coordinator", "--listen=127.0.0.1:0", "--state=s3://bucket/state"]);
    let coordinator = replica();
    let (address, cache_flag) =
        (coordinator.address.to_string(), format!("--disk-cache={}", cache.path().display()));
    // So little memory that a batch is fetched in several runs.
    let _worker = start(&["worker", "--coordinator", &address, &cache_flag, "--output-memory=128KiB"]);
    let options = |server: &Server| Options {
        timeout: PATIENCE,
        security: security(),
        ..Options::new(server.address.clone())
    };
    let job_at = |location: String| Job {
        dataset: Some(Dataset { location, ..Dataset::default() }),
        sampling: Some(Sampling { shuffle: Some(false), ..Sampling::default() }),
        ..job(data.path(), 10)
    };

    let mut expected = None;
    for root in [data.path().to_str().unwrap(), BUCKET] {
        for source in SOURCES {
            let mut loader =
                Loader::open(job_at(format!("{root}/{source}")), options(&coordinator)).await.unwrap();
            let seen = rest_of_epoch(&mut loader).await;
            assert!(seen.len() == 24 && seen.iter().all(|row| row.valid));
            assert_eq!(expected.get_or_insert(seen.clone()), &seen, "{root}/{source}");
        }
    }
    assert!(fs::read_dir(cache.path().join("feedmill-cache")).unwrap().count() > 48);

    // A replica finds a job's manifest in the shared bucket, though a listing would now differ.
    let job = job_at(format!("{}/folders", data.path().display()));
    let digest =
        Loader::open(job.clone(), options(&coordinator)).await.unwrap().info().manifest_digest.clone();
    fs::write(data.path().join("folders/ant/new.jpg"), "").unwrap();
    let other = replica();
    let options = Options { manifest_digest: Some(digest), ..options(&other) };
    assert_eq!(Loader::open(job, options).await.unwrap().info().samples, 24);
}
