//! When the device ran each kernel and transfer, for profiles.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

/// Later ones are left out.
const MOST_SPANS: usize = 1 << 18;

#[derive(Debug, Clone)]
pub struct DeviceSpan {
    pub name: String,
    pub time: Range<Instant>,
}

#[derive(Default)]
pub(super) struct Timeline {
    /// On the device's clock, each with a time at which the host knew that it had ended.
    spans: Vec<(String, Range<Duration>, Instant)>,
}

impl Timeline {
    pub fn push(&mut self, name: &str, time: Range<Duration>) {
        if self.spans.len() < MOST_SPANS {
            self.spans.push((name.to_owned(), time, Instant::now()));
        }
    }

    /// The clocks are matched by the span whose end the host saw soonest.
    pub fn into_spans(self) -> Vec<DeviceSpan> {
        let first = self.spans.iter().map(|(_, time, _)| time.start).min().unwrap_or_default();
        let origins = self.spans.iter().filter_map(|(_, time, seen)| seen.checked_sub(time.end - first));
        let origin = origins.min().unwrap_or_else(Instant::now);
        let on_host = |time: Duration| origin + (time - first);
        let span = |(name, time, _): (String, Range<Duration>, Instant)| DeviceSpan {
            name,
            time: on_host(time.start)..on_host(time.end),
        };
        self.spans.into_iter().map(span).collect()
    }
}
