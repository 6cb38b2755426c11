//! One dataset in every format and every kind of storage.

use std::time::Duration;

use feedmill_dataset::{Access, ErrorKind, Order, Reader, Sampling};
use serde_json::json;

use crate::support::{
    seaweed::{SECRET, Seaweed},
    server::Server,
    *,
};

const NAMED_FILES: [&str; 4] = [
    "list.csv",
    "tar/train-{000..002}.tar",
    "parquet/train-{00000..00005}-of-00006.parquet",
    "saved.manifest",
];
const LISTED: [&str; 5] = ["folders", "tar", "tar/train-*.tar", "parquet/", "parquet/train-*-of-*"];

#[tokio::test]
async fn every_format_in_every_store_gives_the_same_samples() {
    let s3 = Seaweed::start();
    let dir = written_by_python("every_format");
    let folders = index(dir.path().join("folders")).await.unwrap();
    let images = read(&local_reader(), samples(&folders)).await.unwrap();
    assert_eq!(folders.labels().collect::<Vec<_>>(), (0..24).map(|row| Some(row / 8)).collect::<Vec<_>>());
    let captions: Vec<_> = (0..24).map(|row| Some(format!("caption, {row}"))).collect();
    index(dir.path().join("tar")).await.unwrap().save(&dir.path().join("saved.manifest")).unwrap();
    s3.upload(dir.path(), "data").await;

    // GCS and Azure read an object with the same requests as the web, so one server stands in for them.
    let site = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(dir.path(), site.path().join("data")).unwrap();
    let web = Server::start(site.path()).await;
    let account = json!({"gcs_base_url": web.url, "disable_oauth": true, "client_email": "", "private_key": "", "private_key_id": ""});
    let settings = [
        ("GOOGLE_SERVICE_ACCOUNT_KEY", &*account.to_string()),
        ("AZURE_STORAGE_ENDPOINT", &web.url),
        ("AZURE_STORAGE_ACCOUNT_NAME", "account"),
        ("AZURE_STORAGE_ACCOUNT_KEY", "a2V5"),
    ];
    let local = dir.path().to_str().unwrap();
    let mut stores = vec![
        (local.to_string(), Access::under([local]).unwrap(), &LISTED[..]),
        ("s3://bucket/data".into(), s3.access("s3://bucket/data", SECRET), &LISTED[..]),
    ];
    for root in [format!("{}/data", web.url), "gs://data".into(), "az://data".into()] {
        let access = remote_access(&[&root], &settings, Duration::from_secs(120));
        stores.push((root, access, &[]));
    }

    for (root, access, listed) in &stores {
        for path in NAMED_FILES.iter().chain(*listed) {
            let location = format!("{root}/{path}");
            let (dataset, access, reader) = (dataset(&location), access.clone(), Reader::new(access.clone()));
            // Spawning also proves that servers can run these futures on any thread.
            let task = tokio::spawn(async move {
                let manifest = index_with(&dataset, &access).await?;
                read(&reader, samples(&manifest)).await.map(|found| (manifest, found, reader))
            });
            let (manifest, found, reader) =
                task.await.unwrap().unwrap_or_else(|error| panic!("{location}: {error}"));
            assert!(found == images, "{location} has other images");
            assert!(manifest.labels().eq(folders.labels()), "{location} has other labels");
            assert_eq!(manifest.digest(), index(dir.path().join(path)).await.unwrap().digest(), "{location}");
            if *path != "folders" {
                assert_eq!(field(&reader, &manifest, "txt").await, captions, "{location}");
            }
            if !manifest.classes().is_empty() || path.starts_with("parquet") {
                assert_eq!(manifest.classes(), folders.classes(), "{location}");
            }
            let epoch = Order::new(&manifest, &Sampling { shuffle: Some(true), ..Sampling::default() }, 0)
                .unwrap()
                .epoch(0);
            let rows: Vec<_> = (0..8).map(|position| epoch.row(position)).collect();
            let found = read(&reader, rows.iter().map(|&row| manifest.sample(row)).collect()).await.unwrap();
            assert!(
                found.iter().eq(rows.iter().map(|&row| &images[row as usize])),
                "{location} differs when shuffled"
            );
        }
    }

    let failure = async |location: &str, secret| {
        index_with(&dataset(location), &s3.access("s3://bucket/data", secret)).await
    };
    assert_eq!(failure("s3://bucket/data/tar", "wrong").await.unwrap_err().kind(), ErrorKind::Denied);
    assert_fails(failure("s3://bucket/data/folder", SECRET).await, &["holds no samples"]);
    assert_fails(failure("s3://bucket/data/tar/train-{000..003}.tar", SECRET).await, &["train-003.tar"]);
    assert_fails(failure("s3://bucket2/data/tar", SECRET).await, &["outside the data roots"]);
}
