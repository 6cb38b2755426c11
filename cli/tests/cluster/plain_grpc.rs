//! Generated clients with default options.

use feedmill_client::{Address, Job};
use feedmill_proto::v1::{
    DataType, RelayRequest, coordinator_client::CoordinatorClient, prepare_response, relay_response::Part,
    worker_client::WorkerClient,
};
use tonic::transport::{Channel, Endpoint};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
    server_reflection_request::MessageRequest, server_reflection_response::MessageResponse,
};

use crate::{access::order, support::*};

async fn plain(address: &Address) -> Channel {
    Endpoint::new(format!("http://{address}")).unwrap().connect().await.unwrap()
}

#[tokio::test]
async fn the_relay_gives_a_batch_over_four_mebibytes_in_its_declared_type() {
    let data = dataset(18);
    let cluster = Cluster::start(data.path(), 1).await;
    let job = job_of_side(data.path(), 16, 224);
    let request = RelayRequest {
        job: Some(Job { pipeline: None, ..job.clone() }),
        stored_pipeline: TRAIN.into(),
        ..Default::default()
    };
    let mut client = CoordinatorClient::new(plain(&cluster.coordinator.address).await);
    let mut responses = client.relay(request).await.unwrap().into_inner();

    let mut loader = cluster.open(job).await;
    let (mut header, mut received, mut sizes) = (None, Vec::new(), Vec::new());
    while let Some(response) = responses.message().await.unwrap() {
        match response.part.unwrap() {
            Part::Info(info) => assert_eq!(&info, loader.info()),
            Part::Batch(batch) => header = Some(batch),
            Part::Waiting(_) => {}
            Part::Chunk(chunk) => {
                received.extend_from_slice(&chunk.data);
                if chunk.ends_batch {
                    let (header, expected) = (header.take().unwrap(), loader.next().await.unwrap().unwrap());
                    assert_eq!((&header.ids, header.next), (&expected.ids, Some(expected.next)));
                    assert_eq!(header.tensors[0].dtype(), DataType::F16);
                    assert_eq!(header.tensors[0].shape, [expected.rows() as u64, 3, 224, 224]);
                    assert!(
                        received
                            == expected
                                .tensors
                                .iter()
                                .flat_map(|each| each.to_declared())
                                .collect::<Vec<_>>()
                    );
                    sizes.push(std::mem::take(&mut received).len());
                }
            }
        }
    }
    assert!(sizes.len() == 2 && sizes[0] > 4 << 20, "{sizes:?}");
}

#[tokio::test]
async fn a_worker_gives_a_generated_client_the_bytes_that_our_client_looks_up() {
    let data = dataset(1);
    let cluster = Cluster::start(data.path(), 1).await;
    let mut loader = cluster.open(Job { seed: Some(0), ..job_of_side(data.path(), 1, 224) }).await;
    let expected = loader.next().await.unwrap().unwrap().tensors[0].to_declared();

    let mut client = WorkerClient::new(plain(&cluster.workers[0].address).await);
    let mut responses = client.prepare(order(&file(data.path(), 0, 1))).await.unwrap().into_inner();
    let mut received = Vec::new();
    while let Some(response) = responses.message().await.unwrap() {
        if let Some(prepare_response::Part::Data(data)) = response.part {
            received.extend_from_slice(&data);
        }
    }
    assert!(received == expected);
}

#[tokio::test]
async fn both_servers_answer_health_and_reflection() {
    let data = dataset(1);
    let cluster = Cluster::start(data.path(), 1).await;
    for (server, service) in
        [(&cluster.coordinator, "feedmill.v1.Coordinator"), (&cluster.workers[0], "feedmill.v1.Worker")]
    {
        let channel = plain(&server.address).await;
        for service in ["", service] {
            let health = HealthClient::new(channel.clone())
                .check(HealthCheckRequest { service: service.into() })
                .await;
            assert_eq!(health.unwrap().into_inner().status(), ServingStatus::Serving);
        }
        let message_request = Some(MessageRequest::FileContainingSymbol(service.into()));
        let request = tokio_stream::once(ServerReflectionRequest { host: String::new(), message_request });
        let responses = ServerReflectionClient::new(channel).server_reflection_info(request).await;
        let response = responses.unwrap().into_inner().message().await.unwrap().unwrap();
        assert!(matches!(response.message_response, Some(MessageResponse::FileDescriptorResponse(_))));
    }
}
