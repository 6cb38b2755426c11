//! Moves the data of `Worker.Prepare` without the copy that tonic's codec makes at each end.
//!
//! tonic encodes every message into a buffer of its own, and gathers every received one in another.
//! Here the sender hands its buffers to HTTP/2 as they are, and the receiver hands out HTTP/2's.
//! The bytes on the wire are ordinary gRPC, so either end also works with a generated peer.

mod receive;
mod send;
mod uncached;

pub use receive::Answer;
pub use send::{Frames, SendFrames};

/// A gRPC message starts with a compression flag and its length.
const PREFIX_BYTES: usize = 5;
/// The protobuf key of `PrepareResponse.data`: field 2, length-delimited.
const DATA_KEY: u8 = 2 << 3 | 2;

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use bytes::{Buf, Bytes};
    use futures::{executor::block_on, stream};
    use http_body::Frame;
    use http_body_util::StreamBody;
    use proptest::{collection::vec, prelude::*};
    use prost::Message;
    use tonic::{Code, Status, body::Body};

    use super::*;
    use crate::{
        transport::CHUNK_BYTES,
        v1::{PrepareResponse, Report, prepare_response::Part},
    };

    fn report() -> Report {
        Report { prepare_seconds: 1.5, ..Report::default() }
    }

    /// Some data, and the bytes on the wire when it is sent in pieces of these sizes.
    fn sent(sizes: &[usize]) -> (Bytes, Bytes) {
        let data: Bytes = (0..sizes.iter().sum()).map(|index: usize| (index % 251) as u8).collect();
        let mut rest = data.clone();
        let frames = Frames::new(report(), sizes.iter().map(|&size| rest.split_to(size)), ());
        (data, frames.0.concat().into())
    }

    fn received(wire: &Bytes, frame_bytes: usize, code: Code, bytes: usize) -> Result<Vec<u8>, Status> {
        let mut trailers = http::HeaderMap::new();
        Status::new(code, "").add_header(&mut trailers)?;
        let mut frames: Vec<_> =
            wire.chunks(frame_bytes).map(|each| Frame::data(wire.slice_ref(each))).collect();
        frames.push(Frame::trailers(trailers));
        let body = StreamBody::new(stream::iter(frames.into_iter().map(Ok::<_, Infallible>)));
        block_on(async {
            let mut answer = Answer::new(Body::new(body));
            assert_eq!(answer.report().await?, report());
            let mut data = vec![0; bytes];
            for part in data.chunks_mut(1000) {
                answer.read(part).await?;
            }
            answer.finish().await.map(|()| data)
        })
    }

    #[test]
    fn frames_are_ordinary_grpc_messages_of_bounded_size() {
        let (data, mut wire) = sent(&[3, 0, 150_528, 2 * CHUNK_BYTES + 1, 7, 7]);
        let mut parts = Vec::new();
        while wire.has_remaining() {
            assert_eq!(wire.get_u8(), 0);
            let length = wire.get_u32() as usize;
            parts.push(PrepareResponse::decode(wire.split_to(length)).unwrap().part.unwrap());
        }
        assert_eq!(parts.remove(0), Part::Report(report()));
        let chunks = parts.into_iter().map(|part| match part {
            Part::Data(chunk) if chunk.len() <= CHUNK_BYTES => chunk,
            _ => panic!("a second report, or too much data"),
        });
        assert_eq!(chunks.collect::<Vec<_>>().concat(), data);
    }

    #[test]
    fn an_answer_that_is_short_long_or_failed_is_an_error() {
        let (_, wire) = sent(&[100]);
        assert!(received(&wire, 64, Code::Ok, 101).is_err());
        assert!(received(&wire, 64, Code::Ok, 99).is_err());
        assert!(received(&wire.slice(..wire.len() - 1), 64, Code::Ok, 100).is_err());
        assert_eq!(received(&wire, 64, Code::Unavailable, 100).unwrap_err().code(), Code::Unavailable);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 32,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]
        #[test]
        fn data_arrives_whole_however_it_is_cut(sizes in vec(0..40_000usize, 0..5), frame in 1..300usize) {
            let (data, wire) = sent(&sizes);
            prop_assert_eq!(received(&wire, frame, Code::Ok, data.len()).unwrap(), data);
        }
    }
}
