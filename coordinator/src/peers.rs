//! Tells the other coordinators what this one has, and hears what they have.

use std::{convert::Infallible, time::Duration};

use feedmill_proto::v1::CoordinatorStatus;
use prost::Message;

use crate::{Context, StoreError, state::Event};

const INTERVAL: Duration = Duration::from_millis(500);

pub(crate) async fn keep_in_touch(context: &Context) -> Infallible {
    let (mut has_failed, mut sequence) = (false, 0);
    loop {
        sequence += 1;
        let peers = exchange(context, sequence).await;
        match (&peers, has_failed) {
            (Err(error), false) => tracing::warn!(%error, "going on with the workers that are known"),
            (Ok(_), true) => tracing::info!("Redis is back"),
            _ => {}
        }
        has_failed = peers.is_err();
        context.cluster.apply(Event::Peers(peers.map_err(|error| error.to_string())));
        context.ranks.renew(has_failed).await;
        tokio::time::sleep(INTERVAL).await;
    }
}

async fn exchange(context: &Context, sequence: u64) -> Result<Vec<CoordinatorStatus>, StoreError> {
    let report = CoordinatorStatus { sequence, ..context.report() };
    let reports = context.store.exchange(&report.id, report.encode_to_vec()).await?;
    Ok(reports.iter().filter_map(|report| CoordinatorStatus::decode(report.as_slice()).ok()).collect())
}
