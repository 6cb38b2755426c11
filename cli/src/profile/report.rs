//! A profile as text, as CSV, and in Chrome's trace event format, which Perfetto opens.

use std::{
    fmt,
    ops::Range,
    time::{Duration, Instant},
};

use feedmill_client::StageTimes;
use feedmill_engine::{DeviceSpan, Stats};
use feedmill_proto::printable;
use serde_json::{Map, Value, json};

pub(super) struct Profile {
    pub run: Range<Instant>,
    pub stats: Stats,
    pub device: Vec<DeviceSpan>,
    pub batches: Vec<Received>,
}

pub(super) struct Received {
    pub waited: Range<Instant>,
    pub rows: usize,
    pub times: StageTimes,
}

struct Row<'a> {
    side: &'static str,
    name: &'a str,
    milliseconds: f64,
    microseconds_per_image: f64,
    /// Of the time of all rows on its side.
    percent: f64,
}

impl Profile {
    /// On each side, the longest comes first.
    fn rows(&self) -> Vec<Row<'_>> {
        let Self { stats, batches, .. } = self;
        let mut way = StageTimes::default();
        batches.iter().for_each(|batch| way += batch.times);
        let received = batches.iter().map(|batch| batch.rows as u64).sum();
        let device = stats.device_time.iter().map(|(name, &time)| (name.as_str(), time));
        let sides = [
            ("device", device.collect(), stats.images()),
            ("host", stats.host_time().to_vec(), stats.images()),
            ("batch", way.by_name().to_vec(), received),
        ];
        let mut rows = Vec::new();
        for (side, mut times, images) in sides {
            times.retain(|(_, time): &(&str, Duration)| !time.is_zero());
            times.sort_by_key(|&(_, time)| std::cmp::Reverse(time));
            let total: Duration = times.iter().map(|&(_, time)| time).sum();
            rows.extend(times.into_iter().map(|(name, time)| Row {
                side,
                name,
                milliseconds: time.as_secs_f64() * 1e3,
                microseconds_per_image: time.as_secs_f64() * 1e6 / images.max(1) as f64,
                percent: 100.0 * time.div_duration_f64(total),
            }));
        }
        rows
    }

    pub fn csv(&self) -> anyhow::Result<Vec<u8>> {
        let mut table =
            csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
        table.write_record(["side", "name", "milliseconds", "microseconds_per_image", "percent"])?;
        for Row { side, name, milliseconds, microseconds_per_image, percent } in self.rows() {
            let numbers =
                [milliseconds, microseconds_per_image, percent].map(|number| format!("{number:.3}"));
            table.write_record([side.to_owned(), printable::cell(name)].iter().chain(&numbers))?;
        }
        Ok(table.into_inner()?)
    }

    pub fn trace(&self) -> anyhow::Result<Vec<u8>> {
        const TRACKS: [&str; 3] = ["whole run", "client", "device"];
        let earliest = self.device.iter().map(|span| span.time.start).fold(self.run.start, Instant::min);
        // Rounding both ends alike keeps neighbours from overlapping.
        let microseconds = |instant: Instant| (instant - earliest).as_micros() as u64;
        let event = |track: usize, name: &str, time: &Range<Instant>, args: Map<String, Value>| {
            let (start, end) = (microseconds(time.start), microseconds(time.end));
            json!({"ph": "X", "pid": 1, "tid": track + 1, "name": name, "ts": start, "dur": end - start, "args": args})
        };
        let titles = TRACKS.iter().enumerate().map(|(track, title)| {
            json!({"ph": "M", "pid": 1, "tid": track + 1, "name": "thread_name", "args": {"name": title}})
        });
        let totals = self
            .rows()
            .into_iter()
            .map(|row| (format!("{}: {} (µs/image)", row.side, row.name), row.microseconds_per_image.into()));
        let batches = self.batches.iter().map(|batch| {
            let stages = batch
                .times
                .by_name()
                .map(|(name, time)| (format!("{name} (ms)"), json!(time.as_secs_f64() * 1e3)));
            event(1, "wait for a batch", &batch.waited, Map::from_iter(stages))
        });
        let device = self.device.iter().map(|span| event(2, &span.name, &span.time, Map::new()));
        let events =
            titles.chain([event(0, "profile", &self.run, totals.collect())]).chain(batches).chain(device);
        Ok(serde_json::to_vec(&json!({"traceEvents": Value::from_iter(events)}))?)
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (seconds, stats, rows) =
            ((self.run.end - self.run.start).as_secs_f64(), &self.stats, self.rows());
        let busy = 100.0 * stats.device_time.values().sum::<Duration>().as_secs_f64() / seconds;
        writeln!(
            f,
            "{} images in {seconds:.2} s, {} of them decoded on the host; the device was busy for {busy:.0}% of it",
            stats.images(),
            stats.host_decodes,
        )?;
        let width = rows.iter().map(|row| row.name.chars().count()).max().unwrap_or(0);
        writeln!(f, "{:7}{:width$}{:>12}{:>12}{:>8}", "side", "name", "ms", "µs/image", "share")?;
        rows.iter().try_for_each(|Row { side, name, milliseconds, microseconds_per_image, percent }| {
            let name = printable::line(name);
            writeln!(f, "{side:7}{name:width$}{milliseconds:12.1}{microseconds_per_image:12.2}{percent:7.1}%")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_in_the_csv_are_quoted_and_never_start_a_formula() {
        let names = ["a, \"b\"", "=1+1", "+1", "-1", "@a", "\t=1"];
        let device_time = names.iter().map(|&name| (name.to_owned(), Duration::from_millis(1))).collect();
        let (stats, now) = (Stats { device_time, ..Stats::default() }, Instant::now());
        let profile = Profile { run: now..now, stats, device: Vec::new(), batches: Vec::new() };
        let csv = String::from_utf8(profile.csv().unwrap()).unwrap();
        for cell in ["a, \"\"b\"\"", "'=1+1", "'+1", "'-1", "'@a", r"'\t=1"] {
            assert!(csv.contains(&format!("\n\"device\",\"{cell}\",1.000,")), "{cell} in {csv}");
        }
    }
}
