//! The worker's Prometheus metrics. They are counted once per order, and listed in `docs/operations.md`.

use std::fmt;

use feedmill_proto::monitor::Scrape;

use crate::service::Service;

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Metrics {
    pub engine_samples: u64,
    pub cached_samples: u64,
    pub bad_samples: u64,
    pub sent_bytes: u64,
    pub queued_seconds: f64,
    pub prepare_seconds: f64,
    pub send_seconds: f64,
    pub orders: u64,
    pub failed_orders: u64,
    pub refused_orders: u64,
    pub device_losses: u64,
    pub registrations: u64,
}

pub(crate) fn read(service: &Service, scrape: &mut Scrape) -> fmt::Result {
    let (counts, load) = (*service.metrics.lock(), service.admission.load());
    let samples = [("engine", counts.engine_samples as f64), ("cache", counts.cached_samples as f64)];
    scrape.counters("feedmill_worker_samples", "Samples answered.", "source", &samples)?;
    let orders =
        [("ok", counts.orders), ("failed", counts.failed_orders), ("refused", counts.refused_orders)];
    let orders = orders.map(|(result, count)| (result, count as f64));
    scrape.counters("feedmill_worker_orders", "Work orders that ended.", "result", &orders)?;
    for (name, help, value) in [
        ("feedmill_worker_bad_samples", "Samples that could not be decoded.", counts.bad_samples as f64),
        ("feedmill_worker_sent_bytes", "Tensor data in answers.", counts.sent_bytes as f64),
        ("feedmill_worker_busy_seconds", "Time in which it held any order.", load.busy.as_secs_f64()),
        ("feedmill_worker_device_losses", "Devices that failed or hung.", counts.device_losses as f64),
    ] {
        scrape.counter(name, help, value)?;
    }
    let stages = [
        ("queued", counts.queued_seconds),
        ("prepare", counts.prepare_seconds),
        ("send", counts.send_seconds),
    ];
    scrape.counters("feedmill_worker_stage_seconds", "Time of orders in each stage.", "stage", &stages)?;

    let stats = service.device().engine.stats();
    let host = [("read", stats.read_time), ("parse", stats.lower_time), ("stage", stats.stage_time)];
    let steps = host.into_iter().chain([("device", stats.device_time.values().sum())]);
    let steps: Vec<_> = steps.map(|(step, time)| (step, time.as_secs_f64())).collect();
    scrape.counters("feedmill_worker_engine_seconds", "Time of the engine in each step.", "step", &steps)?;
    let stages: Vec<_> =
        stats.device_time.iter().map(|(stage, time)| (stage.as_str(), time.as_secs_f64())).collect();
    scrape.counters(
        "feedmill_worker_device_seconds",
        "Time of the device in each stage.",
        "stage",
        &stages,
    )?;
    let decodes = [("shader", stats.shader_decodes as f64), ("host", stats.host_decodes as f64)];
    scrape.counters("feedmill_worker_decodes", "Images decoded.", "decoder", &decodes)?;
    scrape.counter("feedmill_worker_submissions", "Submissions to the device.", stats.submissions as f64)?;

    let pools = |output: u64, cache: u64| [("output", output as f64), ("batch_cache", cache as f64)];
    let used = pools(service.admission.bytes_in_use(), service.cache.bytes());
    scrape.gauges("feedmill_worker_memory_bytes", "Budgeted memory in use.", "pool", &used)?;
    let limits = pools(service.memory.output, service.memory.batch_cache);
    scrape.gauges("feedmill_worker_memory_limit_bytes", "The budgets.", "pool", &limits)?;
    scrape.gauge("feedmill_worker_held_samples", "Samples of open orders.", load.held_samples as f64)?;
    scrape.gauge(
        "feedmill_worker_registrations",
        "Coordinators that it is registered with.",
        counts.registrations as f64,
    )
}
