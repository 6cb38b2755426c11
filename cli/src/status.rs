//! `feedmill status`: a cluster's coordinators, workers and jobs.

use std::{
    collections::BTreeMap,
    io::{self, IsTerminal, Write},
    time::Duration,
};

use anyhow::anyhow;
use feedmill_client::Coordinators;
use feedmill_proto::{
    coordinators::Link,
    printable,
    transport::describe_first_call,
    v1::{ClusterStatus, GetStatusRequest, RankStatus},
};
use serde_json::{Value, json};

use crate::{output, security::SecurityArgs, terminal};

const WATCH_INTERVAL: Duration = Duration::from_secs(1);
const CLEAR_SCREEN: &str = "\x1b[2J\x1b[H";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The coordinator to ask. Separate several with commas
    #[arg(long, env = "FEEDMILL_COORDINATOR", value_name = "URL", default_value = "127.0.0.1:7700")]
    coordinator: Coordinators,
    /// Print it again every second
    #[arg(long)]
    watch: bool,
    /// Print one line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    security: SecurityArgs,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let link = args.coordinator.link(&args.security.read(Some(&args.coordinator), None)?);
    let clear = if args.watch && io::stdout().is_terminal() { CLEAR_SCREEN } else { "" };
    let mut is_first = true;
    loop {
        match ask(&link, args.coordinator.addresses().len()).await.map(summary) {
            Ok(summary) if args.json => output::print(summary)?,
            Ok(summary) => write!(io::stdout(), "{clear}{}", tables(&summary))?,
            Err(error) if is_first => return Err(error),
            Err(error) => terminal::note(error),
        }
        if !args.watch {
            return Ok(());
        }
        is_first = false;
        tokio::time::sleep(WATCH_INTERVAL).await;
    }
}

async fn ask(link: &Link, coordinators: usize) -> anyhow::Result<ClusterStatus> {
    let mut failures = Vec::new();
    for _ in 0..coordinators {
        match link.client().get_status(GetStatusRequest {}).await {
            Ok(status) => return Ok(status.into_inner()),
            Err(status) => failures.push(format!(
                "the coordinator at {}: {}",
                link.address(),
                describe_first_call(&status, link.security())
            )),
        }
        link.move_on();
    }
    Err(anyhow!(failures.join("; ")))
}

fn summary(ClusterStatus { coordinators, workers }: ClusterStatus) -> Value {
    let hundredths = |number: f64| (number * 100.0).round() / 100.0;
    let mut jobs = BTreeMap::<u64, Vec<&RankStatus>>::new();
    for rank in coordinators.iter().flat_map(|coordinator| &coordinator.ranks) {
        jobs.entry(rank.job).or_default().push(rank);
    }
    let jobs = jobs.into_iter().map(|(id, ranks)| {
        let slowest = ranks.iter().min_by_key(|rank| rank.next_batch).expect("a job has a rank");
        let steps = slowest.batches_per_epoch.max(1);
        json!({
            "job": format!("{id:016x}"),
            "ranks": ranks.len(),
            "batch_size": slowest.batch_size,
            "epoch": slowest.next_batch / steps,
            "step": slowest.next_batch % steps,
            "samples_per_second": ranks.iter().map(|rank| rank.samples_per_second).sum::<f64>() as u64,
            "waiting": hundredths(ranks.iter().map(|rank| rank.waiting).sum::<f64>() / ranks.len() as f64),
            "dataset": slowest.dataset,
        })
    });
    let workers = workers.into_iter().flat_map(|worker| worker.heartbeat).map(|worker| {
        json!({
            "worker": worker.address,
            "state": if worker.healthy { "ready" } else if worker.draining { "draining" } else { "unhealthy" },
            "held_samples": worker.held_samples,
            "samples_per_second": worker.samples_per_second as u64,
            "prepared_samples": worker.prepared_samples,
            "kernel_abi": worker.abilities.as_ref().map(|abilities| abilities.kernel_abi),
            "adapter": worker.adapter,
        })
    });
    let coordinators = coordinators.iter().map(|coordinator| {
        json!({
            "coordinator": coordinator.id,
            "address": coordinator.address,
            "ranks": coordinator.ranks.len(),
            "unmet_demand": hundredths(coordinator.unmet_demand),
            "store": if coordinator.store_failure.is_empty() { "ok" } else { &coordinator.store_failure },
        })
    });
    json!({"coordinators": Value::from_iter(coordinators), "workers": Value::from_iter(workers), "jobs": Value::from_iter(jobs)})
}

/// One for each list, with the keys as headings.
fn tables(summary: &Value) -> String {
    let mut text = String::new();
    for (name, list) in summary.as_object().into_iter().flatten() {
        let objects: Vec<_> = list.as_array().into_iter().flatten().filter_map(Value::as_object).collect();
        let Some(first) = objects.first() else {
            text += &format!("no {name}\n\n");
            continue;
        };
        let cell = |value: &Value| value.as_str().map_or(value.to_string(), printable::line);
        let mut rows = vec![Vec::from_iter(first.keys().map(|key| key.replace('_', " ").to_uppercase()))];
        rows.extend(objects.iter().map(|object| object.values().map(cell).collect()));
        let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let widths: Vec<_> = (0..first.len()).map(width).collect();
        for row in &rows {
            let cells: Vec<_> =
                row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}")).collect();
            text += &format!("{}\n", cells.join("  ").trim_end());
        }
        text.push('\n');
    }
    text
}
