//! Jobs whose samples and steps the client holds in memory.

use std::{fs, path::Path};

use bytes::Bytes;
use feedmill_client::{Dataset, Error, FieldKind, GivenStep, Job, JobError, Loader, Options, Sampling};
use feedmill_proto::v1::Column;

use crate::support::*;

/// The dataset of a folder that [`dataset`] made, and its table.
fn table(data: &Path, samples: u64) -> (Dataset, Bytes) {
    let column = |name: &str, values: Vec<String>| Column {
        name: name.into(),
        kind: FieldKind::Text.into(),
        lengths: values.iter().map(|value| value.len() as i32).collect(),
        values: values.concat().into(),
    };
    let paths = (0..samples).map(|id| file(data, id, samples).display().to_string());
    let labels = (0..samples).map(|id| label(id, samples).to_string());
    let columns = vec![column("path", paths.collect()), column("label", labels.collect())];
    feedmill_dataset::tabulate(columns, Dataset::default()).unwrap()
}

#[tokio::test]
async fn a_streamed_job_on_a_table_outlives_a_coordinator_that_loses_its_state() {
    let (data, expected) = (dataset(SAMPLES), undisturbed().await);
    let mut cluster = Cluster::start_at(&own_address().to_string(), data.path(), 1).await;
    let (dataset, table) = table(data.path(), SAMPLES);
    let sampling = Some(Sampling { streamed: true, ..Sampling::default() });
    let job = Job { dataset: Some(dataset), sampling, ..job(data.path(), 4) };
    let mut loader = Loader::open(job, Options { table: Some(table), ..cluster.options() }).await.unwrap();

    // Steps of 1, 2, … 7 rows: smaller and larger than the batch size.
    let mut position = 0;
    for rows in (1..8).cycle() {
        let ids: Vec<_> = expected.iter().skip(position).take(rows).map(|row| row.id).collect();
        if ids.is_empty() {
            break;
        }
        loader.give(GivenStep { position: position as u64, ids });
        position += rows;
    }
    let mut seen = next_rows(&mut loader).await;
    assert!(loader.left_in_epoch() > loader.window() as u64 + 1, "steps are still to be assigned");
    fs::remove_dir_all(cluster.state.path().join("feedmill")).unwrap();
    cluster.restart_coordinator();
    seen.extend(rest_of_epoch(&mut loader).await);
    assert_eq!(seen, expected);
}

#[tokio::test]
async fn a_table_must_be_the_one_that_its_job_names() {
    let data = dataset(6);
    let cluster = Cluster::start(data.path(), 0).await;
    let (dataset, table) = table(data.path(), 6);
    let job = Job { dataset: Some(dataset), world_size: 2, ..job(data.path(), 4) };
    let open =
        |rank, table| Loader::open(Job { rank, ..job.clone() }, Options { table, ..cluster.options() });

    assert!(matches!(open(0, None).await, Err(Error::Job(JobError::NoTable))));
    let error = open(0, Some([&table[..], &table[..]].concat().into())).await.err().unwrap();
    assert!(error.to_string().contains("not the one that the job names"), "{error}");
    let first = open(0, Some(table)).await.unwrap();
    assert_eq!(open(1, None).await.unwrap().info(), first.info(), "a second rank need not send it");
}
