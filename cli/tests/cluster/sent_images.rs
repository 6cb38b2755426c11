//! Images that the client sends.

use std::{fs, path::Path, time::Duration};

use bytes::Bytes;
use feedmill_client::{Error, Images, Job, Options, Position, Sampling, Transformer};
use feedmill_proto::{
    transport::SENT_BYTES,
    v1::{TransformRequest, coordinator_client::CoordinatorClient},
};
use rustix::process::Signal;
use tonic::Code;

use crate::{
    plain_grpc::{next_batch, plain},
    support::*,
};

const SAMPLES: u64 = 18;

fn images(data: &Path) -> Images {
    let files = (0..SAMPLES).map(|id| fs::read(file(data, id, SAMPLES)).unwrap().into()).collect();
    let labels = (0..SAMPLES).map(|id| label(id, SAMPLES) as i64).collect();
    Images { files, labels, start: Some(Position::default()) }
}

fn in_order(job: Job) -> Job {
    Job { sampling: Some(Sampling { shuffle: Some(false), ..Sampling::default() }), ..job }
}

#[tokio::test]
async fn a_plain_client_gets_a_jobs_tensors_and_an_error_for_each_bad_image() {
    let data = dataset(SAMPLES);
    let cluster = Cluster::start(data.path(), 1).await;
    let job = in_order(job_of_side(data.path(), SAMPLES as u32, 224));
    let expected = cluster.open(job.clone()).await.next().await.unwrap().unwrap().tensors[0].to_declared();
    let expected: Vec<_> = expected.chunks(expected.len() / SAMPLES as usize).collect();

    let files = images(data.path()).files;
    let send = |images: &[Bytes]| TransformRequest { images: images.into(), ..Default::default() };
    let requests = [
        TransformRequest { stored_pipeline: TRAIN.into(), seed: job.seed, ..send(&files[..16]) },
        send(&["<html>".into(), files[17].clone()]),
        TransformRequest { start: Some(Position { epoch: 0, offset: 3 }), ..send(&files[3..4]) },
        send(&[vec![0; SENT_BYTES + 1].into()]),
    ];
    let mut client = CoordinatorClient::new(plain(&cluster.coordinator.address).await);
    let mut responses = client.transform(tokio_stream::iter(requests)).await.unwrap().into_inner();

    let (header, tensors) = next_batch(&mut responses).await;
    assert_eq!(header.tensors[0].shape, [16, 3, 224, 224]);
    assert!(tensors["images"].len() > 4 << 20 && tensors["images"] == expected[..16].concat());
    assert_eq!(tensors["labels"], (-1i64).to_le_bytes().repeat(16));

    let (header, tensors) = next_batch(&mut responses).await;
    assert_eq!((header.ids, header.valid), (vec![16, 17], vec![false, true]));
    assert!(matches!(&header.bad_samples[..], [bad] if bad.row == 0 && bad.cause.contains("not a JPEG")));
    assert!(tensors["images"].ends_with(expected[17]));

    assert!(next_batch(&mut responses).await.1["images"] == expected[3]);
    assert_eq!(responses.message().await.unwrap_err().code(), Code::InvalidArgument);
}

#[tokio::test]
async fn a_transformer_waits_for_a_worker_outlives_lost_ones_and_leaves_no_stale_pixels() {
    let data = dataset(SAMPLES);
    let mut cluster = Cluster::start(data.path(), 0).await;
    let job = in_order(job(data.path(), SAMPLES as u32));
    let open = |options| Transformer::new(job.pipeline.as_ref().unwrap(), job.seed, options).unwrap();
    let impatient = open(Options { timeout: Duration::from_millis(500), ..cluster.options() });
    let error = impatient.transform(images(data.path())).await.unwrap_err();
    assert!(
        matches!(error, Error::TimedOut { .. }) && error.to_string().contains("none is registered"),
        "{error}"
    );

    cluster.grow_to(3).await;
    let transformer = open(cluster.options());
    let expected = next_rows(&mut cluster.open(job.clone()).await).await;
    assert_eq!(rows(&transformer.transform(images(data.path())).await.unwrap()), expected);

    // Of idle workers, the first by address is asked first.
    cluster.workers.sort_by_key(|worker| worker.address.to_string());
    cluster.workers[0].kill();
    cluster.workers[1].signal(Signal::STOP);
    let mut spoiled = images(data.path());
    spoiled.files[5].clear();
    let batch = transformer.transform(spoiled).await.unwrap();
    assert!(batch.tensors[0].rows().nth(5).unwrap().iter().all(|&level| level == 0));
    assert!(rows(&batch).iter().zip(&expected).all(|(row, clean)| if row.id == 5 {
        !row.valid
    } else {
        row == clean
    }));
}
