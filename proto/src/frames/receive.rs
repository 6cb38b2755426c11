//! The client's end.

use std::{future::poll_fn, sync::Arc};

use bytes::{Buf, BufMut, Bytes};
use http_body_util::{BodyExt, Full};
use prost::Message;
use tonic::{Code, Status, body::Body};
use tower_service::Service;

use super::{DATA_KEY, PREFIX_BYTES, uncached};
use crate::{
    transport::{Connection, ORDER_BYTES},
    v1::{PrepareResponse, Report, WorkOrder, prepare_response::Part},
};

/// A worker's answer to one order: call [`Self::report`], [`Self::read`] all the data, then [`Self::finish`].
pub struct Answer {
    body: Body,
    /// What is left of the latest HTTP/2 frame.
    frame: Bytes,
    /// What is left of the current message's data.
    data_bytes: usize,
}

impl Answer {
    /// Calls `Worker.Prepare`.
    pub async fn request(mut connection: Connection, order: &WorkOrder) -> Result<Self, Status> {
        let length = order.encoded_len();
        let mut message = Vec::with_capacity(PREFIX_BYTES + length);
        message.put_u8(0);
        message.put_u32(length as u32);
        order.encode(&mut message).expect("the buffer grows");
        let request = http::Request::post("/feedmill.v1.Worker/Prepare")
            .version(http::Version::HTTP_2)
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            .body(Body::new(Full::new(Bytes::from(message))))
            .expect("the path and the headers are valid");

        poll_fn(|context| Service::<http::Request<Body>>::poll_ready(&mut connection, context))
            .await
            .map_err(broken_link)?;
        let response = connection.call(request).await.map_err(broken_link)?;
        match Status::from_header_map(response.headers()) {
            Some(status) => Err(status),
            None if response.status().is_success() => Ok(Self::new(Body::new(response.into_body()))),
            None => Err(Status::unavailable(format!("it answered with HTTP status {}", response.status()))),
        }
    }

    pub(super) fn new(body: Body) -> Self {
        Self { body, frame: Bytes::new(), data_bytes: 0 }
    }

    pub async fn report(&mut self) -> Result<Report, Status> {
        let mut message = vec![0; self.message_length().await?];
        self.copy(&mut message).await?;
        match PrepareResponse::decode(message.as_slice()) {
            Ok(PrepareResponse { part: Some(Part::Report(report)) }) => Ok(report),
            _ => Err(malformed("does not start with a report")),
        }
    }

    /// Fills `into` with the next data, straight from the buffers that the socket was read into.
    pub async fn read(&mut self, mut into: &mut [u8]) -> Result<(), Status> {
        while !into.is_empty() {
            if self.data_bytes == 0 {
                self.data_bytes = self.data_length().await?;
            }
            let (now, later) = into.split_at_mut(self.data_bytes.min(into.len()));
            self.copy(now).await?;
            self.data_bytes -= now.len();
            into = later;
        }
        Ok(())
    }

    /// Checks that no data is left and that the call succeeded.
    pub async fn finish(mut self) -> Result<(), Status> {
        if self.fill().await? || self.data_bytes > 0 {
            return Err(malformed("holds more than was ordered"));
        }
        Ok(())
    }

    async fn message_length(&mut self) -> Result<usize, Status> {
        let mut prefix = [0; PREFIX_BYTES];
        self.copy(&mut prefix).await?;
        let [compressed, length @ ..] = prefix;
        let length = u32::from_be_bytes(length) as usize;
        if compressed != 0 || length > ORDER_BYTES {
            return Err(malformed("holds a compressed or oversized message"));
        }
        Ok(length)
    }

    /// Reads up to the data of the next message, which must hold nothing else.
    async fn data_length(&mut self) -> Result<usize, Status> {
        let message_bytes = self.message_length().await?;
        let mut header = Vec::new();
        // The key, then a varint, whose last byte has a clear top bit.
        while header.len() < message_bytes && (header.len() < 2 || header[header.len() - 1] >= 0x80) {
            let mut byte = [0];
            self.copy(&mut byte).await?;
            header.extend(byte);
        }
        let data_bytes = message_bytes - header.len();
        match header.split_first() {
            Some((&DATA_KEY, varint)) if prost::decode_length_delimiter(varint) == Ok(data_bytes) => {
                Ok(data_bytes)
            }
            _ => Err(malformed("holds another message where data was due")),
        }
    }

    async fn copy(&mut self, mut into: &mut [u8]) -> Result<(), Status> {
        while !into.is_empty() {
            if !self.fill().await? {
                return Err(malformed("ends early"));
            }
            let (now, later) = into.split_at_mut(self.frame.len().min(into.len()));
            uncached::copy(&self.frame[..now.len()], now);
            self.frame.advance(now.len());
            into = later;
        }
        Ok(())
    }

    /// Waits until there are bytes to read. False means that the call has ended well.
    async fn fill(&mut self) -> Result<bool, Status> {
        while self.frame.is_empty() {
            // Letting go of the frame first allows the connection to use its buffer again.
            self.frame = Bytes::new();
            let frame = self.body.frame().await.ok_or_else(|| malformed("ends without a status"))?;
            match frame.map_err(broken_link)?.into_data() {
                Ok(data) => self.frame = data,
                Err(trailers) => {
                    let status = trailers.trailers_ref().and_then(Status::from_header_map);
                    let status = status.ok_or_else(|| malformed("ends without a status"))?;
                    return if status.code() == Code::Ok { Ok(false) } else { Err(status) };
                }
            }
        }
        Ok(true)
    }
}

fn broken_link(error: impl std::error::Error + Send + Sync + 'static) -> Status {
    let mut status = Status::unavailable("the connection failed");
    status.set_source(Arc::new(error));
    status
}

fn malformed(what: &str) -> Status {
    Status::internal(format!("its answer {what}"))
}
