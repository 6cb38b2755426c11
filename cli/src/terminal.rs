//! Standard error: logs, notes and progress bars, which do not write over each other.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
    sync::LazyLock,
    time::Duration,
};

use anyhow::Context;
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use tracing_subscriber::EnvFilter;

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

#[derive(clap::Args)]
pub(crate) struct LogArgs {
    /// What to log, such as "debug" or "feedmill_worker=debug" [default: Feedmill's warnings; for servers, its info too]
    #[arg(long, global = true, env = "FEEDMILL_LOG", value_name = "FILTER")]
    log: Option<String>,
}

impl LogArgs {
    pub fn install(&self, is_server: bool) -> anyhow::Result<()> {
        let default = if is_server { "error,feedmill=info" } else { "error,feedmill=warn" };
        let filter =
            EnvFilter::try_new(self.log.as_deref().unwrap_or(default)).context("--log is not a filter")?;
        let logger = tracing_subscriber::fmt()
            .with_env_filter(filter)
            .with_ansi(io::stderr().is_terminal())
            .with_target(is_server)
            .with_writer(|| AboveBars);
        // This fails only if the program that calls us has a logger of its own, which then stays.
        let _ = if is_server { logger.try_init() } else { logger.without_time().try_init() };
        Ok(())
    }
}

struct AboveBars;

impl Write for AboveBars {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        above_bars(|| io::stderr().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) fn above_bars<T>(write: impl FnOnce() -> T) -> T {
    BARS.suspend(write)
}

pub(crate) fn note(message: impl Display) {
    let _ = AboveBars.write_all(format!("{message}\n").as_bytes());
}

/// A bar that counts to `length`. Like a spinner, it shows only on a terminal, and goes when it is dropped.
pub(crate) fn bar(what: &'static str, length: u64) -> ProgressBar {
    show(ProgressBar::new(length).with_prefix(what), "{prefix} {bar:30} {percent}%, {eta} left {wide_msg}")
}

pub(crate) fn spinner(message: &'static str) -> ProgressBar {
    show(ProgressBar::new_spinner().with_message(message), "{spinner} {wide_msg}")
}

fn show(bar: ProgressBar, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let bar = BARS.add(bar.with_style(style).with_finish(ProgressFinish::AndClear));
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}
