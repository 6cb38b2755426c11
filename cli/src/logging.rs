//! Logs on standard error, and traces for an OpenTelemetry collector.

use std::{
    fmt,
    io::{self, IsTerminal, Write},
    sync::OnceLock,
};

use anyhow::{Context, ensure};
use feedmill_proto::printable;
use opentelemetry_otlp::{SpanExporter, WithExportConfig};
use opentelemetry_sdk::{Resource, trace::SdkTracerProvider};
use tokio::runtime::{Builder, Runtime};
use tracing_subscriber::{
    EnvFilter,
    field::RecordFields,
    fmt::format::{DefaultFields, FormatFields, Writer},
};

use crate::terminal::AboveBars;

static FORMAT: OnceLock<Format> = OnceLock::new();
/// The exporter has a runtime of its own, since in Python the loaders' runtimes come and go.
static TRACES: OnceLock<(SdkTracerProvider, Runtime)> = OnceLock::new();

#[derive(clap::Args)]
#[command(next_help_heading = "Logs and traces")]
pub(crate) struct LogArgs {
    /// What to log, such as "debug" or "feedmill_worker=debug" [default: Feedmill's warnings; for servers, its info too]
    #[arg(long, global = true, env = "FEEDMILL_LOG", value_name = "FILTER")]
    log: Option<String>,
    /// How to write the log
    #[arg(long, global = true, env = "FEEDMILL_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: Format,
    /// The OpenTelemetry collector that gets traces by OTLP over gRPC, such as http://localhost:4317
    #[arg(long, global = true, env = "FEEDMILL_OTLP_ENDPOINT", value_name = "URL")]
    otlp_endpoint: Option<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Coordinator,
    Worker,
    Client,
}

impl LogArgs {
    /// Only a process's first call has an effect.
    pub fn install(&self, role: Role) -> anyhow::Result<()> {
        let is_server = role != Role::Client;
        let default = if is_server { "error,feedmill=info" } else { "error,feedmill=warn" };
        let filter =
            EnvFilter::try_new(self.log.as_deref().unwrap_or(default)).context("--log is not a filter")?;
        let logger = tracing_subscriber::fmt()
            .with_env_filter(filter)
            .with_target(is_server)
            .fmt_fields(PrintableFields)
            .with_writer(|| AboveBars);
        let is_terminal = io::stderr().is_terminal();
        // This fails only if the program that calls us has a logger of its own, which then stays.
        let _ = match FORMAT.get_or_init(|| self.log_format) {
            Format::Json => logger.json().flatten_event(true).with_writer(|| PrintableJson).try_init(),
            Format::Text if is_server => logger.with_ansi(is_terminal).try_init(),
            Format::Text => logger.with_ansi(is_terminal).without_time().try_init(),
        };
        let endpoint = self.otlp_endpoint.as_ref().filter(|_| TRACES.get().is_none());
        endpoint
            .map_or(Ok(()), |endpoint| export_traces(endpoint, role).context("cannot use --otlp-endpoint"))
    }
}

/// Keeps an event on one line, whatever the names in it hold.
struct PrintableFields;

impl<'writer> FormatFields<'writer> for PrintableFields {
    fn format_fields<R: RecordFields>(&self, mut writer: Writer<'writer>, fields: R) -> fmt::Result {
        let mut text = String::new();
        DefaultFields::new().format_fields(Writer::new(&mut text), fields)?;
        writer.write_str(&printable::line(text))
    }
}

/// Takes whole events. JSON itself escapes only ASCII's first 32 characters.
struct PrintableJson;

impl Write for PrintableJson {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        AboveBars.write_all(printable::lines(String::from_utf8_lossy(event)).as_bytes()).map(|()| event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn export_traces(endpoint: &str, role: Role) -> anyhow::Result<()> {
    ensure!(endpoint.starts_with("http://"), "write http://HOST:PORT, and leave TLS to a local collector");
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let exporter = {
        let _inside = runtime.enter();
        SpanExporter::builder().with_tonic().with_endpoint(endpoint).build()
    };
    let exporter = match exporter {
        Ok(exporter) => exporter,
        Err(error) => {
            runtime.shutdown_background();
            return Err(error.into());
        }
    };
    let name = match role {
        Role::Coordinator => "feedmill-coordinator",
        Role::Worker => "feedmill-worker",
        Role::Client => "feedmill-client",
    };
    let resource = Resource::builder().with_service_name(name).build();
    let provider = SdkTracerProvider::builder().with_batch_exporter(exporter).with_resource(resource).build();
    opentelemetry::global::set_tracer_provider(provider.clone());
    if let Err((_, runtime)) = TRACES.set((provider, runtime)) {
        runtime.shutdown_background();
    }
    Ok(())
}

/// Whether all that goes to standard error must be JSON.
pub(crate) fn is_json() -> bool {
    FORMAT.get() == Some(&Format::Json)
}

/// Sends the spans that have not left yet. It blocks for a few seconds at most.
pub(crate) fn flush_traces() {
    let _ = TRACES.get().map(|(provider, _)| provider.force_flush());
}
