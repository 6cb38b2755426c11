//! The coordinator's Prometheus metrics, which `docs/operations.md` lists.

use std::fmt;

use feedmill_proto::{monitor::Scrape, v1::Heartbeat};

use crate::Context;

pub(crate) fn read(context: &Context, scrape: &mut Scrape) -> fmt::Result {
    let (report, (workers, totals)) =
        (context.report(), context.cluster.read(|state| (state.workers(), state.totals())));
    let count = |is_meant: fn(&Heartbeat) -> bool| {
        workers.iter().filter(|worker| worker.heartbeat.as_ref().is_some_and(is_meant)).count() as f64
    };
    let states = [
        ("ready", count(|worker| worker.healthy)),
        ("draining", count(|worker| worker.draining)),
        ("unhealthy", count(|worker| !worker.healthy && !worker.draining)),
    ];
    scrape.gauges("feedmill_workers", "The cluster's workers.", "state", &states)?;
    for (name, help, value) in [
        ("feedmill_ranks", "The ranks that this coordinator serves.", report.ranks.len() as f64),
        ("feedmill_unmet_demand", "How many more workers its ranks could keep busy.", report.unmet_demand),
        (
            "feedmill_store_up",
            "Whether it can use Redis, or needs none.",
            report.store_failure.is_empty().into(),
        ),
    ] {
        scrape.gauge(name, help, value)?;
    }
    for (name, help, value) in [
        ("feedmill_delivered_samples", "Samples that clients have fetched.", totals.delivered_samples as f64),
        ("feedmill_trainer_seconds", "Time of all ranks.", totals.trainer_seconds),
        ("feedmill_trainer_wait_seconds", "Time in which ranks waited for a batch.", totals.waited_seconds),
        ("feedmill_refused_ranks", "Calls that were refused for --max-ranks.", totals.refused_ranks as f64),
    ] {
        scrape.counter(name, help, value)?;
    }
    let retries = [("failed", totals.failed), ("late", totals.late), ("worker_left", totals.recalled)];
    let retries = retries.map(|(cause, count)| (cause, count as f64));
    scrape.counters("feedmill_retries", "Batches that were assigned again.", "cause", &retries)
}
