//! Fetches the table of a dataset that a client holds in memory, through that client's `RunJob` call.
//!
//! Only the call that starts a listing is asked, so a thousand ranks send one table between them.

use bytes::{Bytes, BytesMut};
use feedmill_dataset::limits::LIST_BYTES;
use feedmill_proto::v1::{
    JobEvent, JobRequest, TableWanted, job_event::Kind as Reply, job_request::Kind as Request,
};
use prost::Message;
use tokio::sync::oneshot;
use tonic::{Status, Streaming};

use crate::service::Replies;

/// A listing's way to the table. The default is for a call that cannot send one.
#[derive(Default)]
pub(crate) struct TableRequest(Option<oneshot::Sender<oneshot::Sender<Bytes>>>);

/// The call's end of a [`TableRequest`].
pub(crate) struct Upload(oneshot::Receiver<oneshot::Sender<Bytes>>);

pub(crate) fn channel() -> (TableRequest, Upload) {
    let (request, upload) = oneshot::channel();
    (TableRequest(Some(request)), Upload(upload))
}

impl TableRequest {
    /// If the call has gone, the other jobs that wait for the listing open again, and one of them is asked.
    pub async fn ask(self) -> Result<Bytes, Status> {
        let (sender, table) = oneshot::channel();
        drop(self.0.map(|request| request.send(sender)));
        table
            .await
            .map_err(|_| Status::unavailable("the dataset's table has not been sent to this coordinator"))
    }
}

impl Upload {
    /// Sends for the table once it is asked for. What else the client says meanwhile goes to `others`.
    pub async fn serve(
        self,
        requests: &mut Streaming<JobRequest>,
        replies: &Replies<JobEvent>,
        others: &mut Vec<JobRequest>,
    ) -> Result<(), Status> {
        let Ok(answer) = self.0.await else { return Ok(()) };
        replies.send(JobEvent { kind: Some(Reply::TableWanted(TableWanted {})) }).await?;
        let (mut table, mut received) = (BytesMut::new(), 0);
        loop {
            let request =
                requests.message().await?.ok_or_else(|| Status::cancelled("the caller has gone"))?;
            received += (size_of::<JobRequest>() + request.encoded_len()) as u64;
            match request.kind {
                _ if received > LIST_BYTES => {
                    return Err(Status::invalid_argument(format!(
                        "the data has more than {LIST_BYTES} bytes; leave out columns, or store it as shards"
                    )));
                }
                Some(Request::TablePart(part)) if part.is_empty() => break,
                Some(Request::TablePart(part)) => table.extend_from_slice(&part),
                _ => others.push(request),
            }
        }
        drop(answer.send(table.freeze()));
        Ok(())
    }
}
