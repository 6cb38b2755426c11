//! Generated clients with default options.

use std::collections::HashMap;

use feedmill_client::{Address, Job};
use feedmill_proto::v1::{
    BatchHeader, DataType, RelayRequest, RelayResponse, coordinator_client::CoordinatorClient,
    prepare_response, relay_response::Part, worker_client::WorkerClient,
};
use tonic::{
    Request, Streaming,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Channel, Endpoint},
};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
    server_reflection_request::MessageRequest, server_reflection_response::MessageResponse,
};

use crate::{access::order, support::*};

/// The next header, and each of its tensors by name.
pub async fn next_batch(responses: &mut Streaming<RelayResponse>) -> (BatchHeader, HashMap<String, Vec<u8>>) {
    let (mut header, mut tensors) = (None, HashMap::<_, Vec<u8>>::new());
    loop {
        match responses.message().await.unwrap().unwrap().part.unwrap() {
            Part::Info(_) | Part::Waiting(_) => {}
            Part::Batch(batch) => header = Some(batch),
            Part::Chunk(chunk) => {
                let tensor = tensors.entry(chunk.tensor).or_default();
                assert_eq!(tensor.len() as u64, chunk.offset);
                tensor.extend_from_slice(&chunk.data);
                if chunk.ends_batch {
                    return (header.unwrap(), tensors);
                }
            }
        }
    }
}

/// Its calls carry the token as `docs/grpc.md` says.
pub async fn plain(address: &Address) -> InterceptedService<Channel, impl Interceptor + Clone + use<>> {
    let channel = Endpoint::new(format!("http://{address}")).unwrap().connect().await.unwrap();
    InterceptedService::new(channel, |mut request: Request<()>| {
        request.metadata_mut().insert("authorization", format!("Bearer {}", token()).parse().unwrap());
        Ok(request)
    })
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
    assert_eq!(responses.message().await.unwrap().unwrap().part, Some(Part::Info(loader.info().clone())));
    let mut sizes = Vec::new();
    while let Some(expected) = loader.next().await.unwrap() {
        let (header, tensors) = next_batch(&mut responses).await;
        assert_eq!((&header.ids, header.next), (&expected.ids, Some(expected.next)));
        assert_eq!(header.tensors[0].dtype(), DataType::F16);
        assert_eq!(header.tensors[0].shape, [expected.rows() as u64, 3, 224, 224]);
        assert!(expected.tensors.iter().all(|tensor| tensors[tensor.name()] == tensor.to_declared()));
        sizes.push(tensors["images"].len());
    }
    assert!(sizes.len() == 2 && sizes[0] > 4 << 20, "{sizes:?}");
    assert_eq!(responses.message().await.unwrap(), None);
}

#[tokio::test]
async fn the_relays_compact_pixels_and_table_give_the_declared_bytes() {
    let data = dataset(2);
    let cluster = Cluster::start(data.path(), 1).await;
    let job = job_of_side(data.path(), 2, 224);
    let request = RelayRequest { job: Some(job.clone()), compact: true, ..Default::default() };
    let mut client = CoordinatorClient::new(plain(&cluster.coordinator.address).await);
    let (header, tensors) = next_batch(&mut client.relay(request).await.unwrap().into_inner()).await;

    let (images, labels) = (&header.tensors[0], &header.tensors[1]);
    let table = images.table.as_ref().unwrap();
    assert_eq!((images.dtype(), table.dtype(), table.channel_axis), (DataType::U8, DataType::F16, -3));
    assert_eq!(labels.table, None);
    let entries = table.entries.as_chunks::<2>().0;
    let look_up = |(index, &pixel): (usize, &u8)| entries[index / (224 * 224) % 3 * 256 + usize::from(pixel)];
    let looked_up: Vec<u8> = tensors["images"].iter().enumerate().flat_map(look_up).collect();
    assert!(looked_up == cluster.open(job).await.next().await.unwrap().unwrap().tensors[0].to_declared());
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
