//! The worker's end.

use std::task::{Context, Poll};

use bytes::{BufMut, Bytes, BytesMut};
use futures::{StreamExt, TryFutureExt, future::MapOk, stream};
use http_body::Frame;
use http_body_util::{BodyStream, StreamBody};
use prost::Message;
use tonic::{body::Body, server::NamedService};
use tower_service::Service;

use super::DATA_KEY;
use crate::{
    transport::CHUNK_BYTES,
    v1::{PrepareResponse, Report, prepare_response::Part},
};

/// Below this size, copying a piece next to its neighbours costs less than a write of its own.
const COPIED_BELOW: usize = 16 << 10;

/// Encoded messages. Put in a response's extensions, [`SendFrames`] sends them ahead of its stream.
#[derive(Clone)]
pub struct Frames(pub(super) Vec<Bytes>);

impl Frames {
    /// Encodes a report and the `data` that follows it. `guard` lives until all is sent or given up.
    pub fn new(report: Report, data: impl IntoIterator<Item = Bytes>, guard: impl Send + 'static) -> Self {
        let report = PrepareResponse { part: Some(Part::Report(report)) };
        let mut copied = BytesMut::new();
        put_prefix(&mut copied, report.encoded_len());
        copied.put_slice(&report.encode_to_vec());

        let mut frames = Vec::new();
        let data: Vec<Bytes> = data.into_iter().collect();
        let mut unframed: usize = data.iter().map(Bytes::len).sum();
        let mut room = 0;
        for mut piece in data {
            while !piece.is_empty() {
                if room == 0 {
                    room = unframed.min(CHUNK_BYTES);
                    unframed -= room;
                    put_prefix(&mut copied, 1 + prost::length_delimiter_len(room) + room);
                    copied.put_u8(DATA_KEY);
                    prost::encode_length_delimiter(room, &mut copied).expect("the buffer grows");
                }
                let part = piece.split_to(room.min(piece.len()));
                room -= part.len();
                if part.len() < COPIED_BELOW {
                    copied.put(part);
                } else {
                    frames.extend([copied.split().freeze(), part]);
                }
            }
        }
        frames.push(copied.freeze());
        frames.retain(|frame| !frame.is_empty());

        // Frames leave in order, so the last one outlives the others.
        let bytes = frames.pop().expect("there is a report");
        frames.push(Bytes::from_owner(Guarded { bytes, _guard: guard }));
        Self(frames)
    }
}

fn put_prefix(buffer: &mut BytesMut, message_bytes: usize) {
    buffer.put_u8(0);
    buffer.put_u32(message_bytes as u32);
}

struct Guarded<G> {
    bytes: Bytes,
    _guard: G,
}

impl<G> AsRef<[u8]> for Guarded<G> {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// Wraps a generated server, so that its handlers can answer with [`Frames`].
#[derive(Clone)]
pub struct SendFrames<S>(pub S);

impl<S: NamedService> NamedService for SendFrames<S> {
    const NAME: &'static str = S::NAME;
}

type Response = http::Response<Body>;

impl<S: Service<R, Response = Response>, R> Service<R> for SendFrames<S> {
    type Response = Response;
    type Error = S::Error;
    type Future = MapOk<S::Future, fn(Response) -> Response>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, request: R) -> Self::Future {
        self.0.call(request).map_ok(put_frames_first)
    }
}

fn put_frames_first(mut response: Response) -> Response {
    let Some(Frames(frames)) = response.extensions_mut().remove() else { return response };
    let frames = stream::iter(frames).map(|frame| Ok(Frame::data(frame)));
    response.map(|rest| Body::new(StreamBody::new(frames.chain(BodyStream::new(rest)))))
}
