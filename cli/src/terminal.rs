//! Standard error: logs, notes and progress bars, which do not write over each other.

use std::{
    fmt::Display,
    io::{self, Write},
    sync::LazyLock,
    time::Duration,
};

use feedmill_client::Error;
use feedmill_pipeline::{PipelineError, Place};
use feedmill_proto::printable;
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

use crate::logging;

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

pub(crate) struct AboveBars;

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

/// One line, whatever the names in it hold.
pub(crate) fn note(message: impl Display) {
    if logging::is_json() {
        return tracing::info!("{message}");
    }
    let _ = AboveBars.write_all((printable::line(message) + "\n").as_bytes());
}

pub(crate) fn error(error: &anyhow::Error) {
    match logging::is_json() {
        true => tracing::error!("{error:#}"),
        false => format!("error: {}", printable_error(error)).lines().for_each(note),
    }
}

/// An error with its causes. Only a list of bad files, or of what an import lacks, takes several lines.
pub fn printable_error(error: &anyhow::Error) -> String {
    let causes = error.chain().map(|cause| {
        let may_be_list = matches!(cause.downcast_ref(), Some(Error::BadSamples(_)))
            || matches!(cause.downcast_ref(), Some(PipelineError { place: Place::Pipeline, .. }));
        if may_be_list { printable::lines(cause) } else { printable::line(cause) }
    });
    Vec::from_iter(causes).join(": ")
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
