//! What libjpeg-turbo does not tell about a file: its orientation, and whether scans are missing at its end.

use std::collections::BTreeMap;

use image::metadata::Orientation;

use super::markers::*;
use crate::decode::Metadata;

pub(crate) struct Survey {
    pub orientation: Orientation,
    pub has_end_marker: bool,
    /// Whether every scan has begun. Only decoding tells whether the last one is cut.
    pub has_all_scans: bool,
    /// The file's length without its end marker, or without what there is of a last segment or marker.
    pub data_end: usize,
}

pub(crate) fn survey(file: &[u8]) -> Survey {
    let mut metadata = Metadata::default();
    let mut frame = None;
    // For each component's id, a bit for each coefficient whose last scan is yet to come.
    let mut awaited = BTreeMap::new();
    let mut in_header = true;
    let mut has_end_marker = false;
    let mut segments = Segments::new(file);
    for segment in &mut segments {
        match (segment.marker, segment.body) {
            (END_OF_IMAGE, _) => {
                has_end_marker = true;
                break;
            }
            // Arithmetic decoders read on past the end of their data without complaint, so those files need the marker.
            (marker @ BASELINE_FRAME..=LOSSLESS_FRAME, [_, _, _, _, _, _, components @ ..]) => {
                frame = Some(marker);
                awaited.extend(components.chunks(3).map(|component| (component[0], u64::MAX)));
            }
            (START_OF_SCAN, [_, components @ .., first, last, approximation]) => {
                in_header = false;
                let completed = match frame {
                    Some(PROGRESSIVE_FRAME) if approximation & 15 != 0 => 0,
                    Some(PROGRESSIVE_FRAME) => (*first..=63.min(*last)).map(|index| 1 << index).sum(),
                    _ => u64::MAX,
                };
                for component in components.chunks(2) {
                    awaited.entry(component[0]).and_modify(|bits| *bits &= !completed);
                }
            }
            _ if in_header => segment.add_to(&mut metadata),
            _ => {}
        }
    }
    let ending =
        if has_end_marker { END_MARKER.len() + segments.rest.len() } else { segments.unfinished_bytes };
    let last = file[..file.len() - ending].iter().rposition(|&byte| byte != 0xFF);
    Survey {
        orientation: metadata.orientation(),
        has_end_marker,
        has_all_scans: frame.is_some() && awaited.values().all(|&bits| bits == 0),
        data_end: last.map_or(0, |last| last + 1),
    }
}
