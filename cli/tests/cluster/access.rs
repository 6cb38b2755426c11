//! What servers refuse to read, and whom the embedded cluster admits.

use std::{fs, os::unix::fs::symlink, path::Path};

use feedmill::Embedded;
use feedmill_client::{Error, Loader, Options, Security};
use feedmill_engine::{Engine, EngineOptions};
use feedmill_proto::v1::{ListWorkersRequest, Row, Sample, WorkOrder, worker_client::WorkerClient};
use tonic::Code;

use crate::support::*;

/// An order for one file, in the declared type.
pub fn order(path: &Path) -> WorkOrder {
    let (location, size) = (path.to_str().unwrap().to_owned().into(), fs::metadata(path).unwrap().len());
    let sample = Sample { location, file_size: size, size, label: Some(0), ..Sample::default() };
    let rows = vec![Row { sample: Some(sample), position: 0, valid: true }];
    WorkOrder { pipeline: TRAIN.into(), rows, ..WorkOrder::default() }
}

#[tokio::test]
async fn the_coordinator_and_a_worker_called_directly_refuse_what_is_outside_the_data_roots() {
    let data = dataset(6);
    let (root, outside) = (data.path().join("class_0"), data.path().join("class_2"));
    symlink(&outside, root.join("link")).unwrap();
    let cluster = Cluster::start(&root, 1).await;
    let mut worker = WorkerClient::new(cluster.workers[0].address.connect(&security()));

    for folder in [outside, root.join("../class_2"), root.join("link")] {
        let error = Loader::open(job(&folder, 2), cluster.options()).await.err().unwrap();
        assert!(matches!(error, Error::Refused { code: Code::PermissionDenied, .. }), "{error}");
        let status = worker.prepare(order(&folder.join("0005.jpg"))).await.unwrap_err();
        assert_eq!(status.code(), Code::PermissionDenied, "{status}");
    }
    let inside = order(&root.join("0000.jpg"));
    let bad_pipeline = WorkOrder { pipeline: TRAIN.replace("flip", "flop").into(), ..inside.clone() };
    assert_eq!(worker.prepare(bad_pipeline).await.unwrap_err().code(), Code::InvalidArgument);
    assert!(worker.prepare(inside).await.is_ok());
}

#[tokio::test]
async fn the_embedded_cluster_reads_symlinked_datasets_and_admits_only_its_own_token() {
    let (data, links) = (dataset(6), tempfile::tempdir().unwrap());
    symlink(data.path().join("class_1"), links.path().join("linked")).unwrap();
    let engine = Engine::new(EngineOptions::default()).unwrap();
    let embedded = Embedded::start(engine, Embedded::DEFAULT_OUTPUT_MEMORY).await.unwrap();
    let own = Options { timeout: PATIENCE, ..embedded.options() };
    let mut loader = Loader::open(job(links.path(), 4), own.clone()).await.unwrap();
    assert_eq!(rest_of_epoch(&mut loader).await.len(), 2);

    let workers =
        own.coordinators.link(&own.security).client().list_workers(ListWorkersRequest {}).await.unwrap();
    let worker = workers.into_inner().workers.remove(0).heartbeat.unwrap().address;
    for security in [Security::default(), Security::private().unwrap()] {
        let connection = worker.parse::<feedmill_client::Address>().unwrap().connect(&security);
        let status =
            WorkerClient::new(connection).prepare(order(&file(data.path(), 0, 6))).await.unwrap_err();
        assert_eq!(status.code(), Code::Unauthenticated);
        let error =
            Loader::open(job(data.path(), 4), Options { security, ..own.clone() }).await.err().unwrap();
        assert!(matches!(error, Error::Refused { code: Code::Unauthenticated, .. }), "{error}");
    }
}
