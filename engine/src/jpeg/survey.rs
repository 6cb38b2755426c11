//! What libjpeg-turbo does not tell about a file: its orientation, and whether scans are missing at its end.

use std::collections::BTreeMap;

use image::metadata::Orientation;

use super::markers::*;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    /// The file has its end marker.
    Marked,
    /// It lacks the marker, but every scan has begun, and the decoder will notice if the last one is cut.
    Unmarked,
    Early,
}

pub(crate) struct Survey {
    pub orientation: Orientation,
    pub ending: Ending,
}

pub(crate) fn survey(file: &[u8]) -> Survey {
    let mut orientation = None;
    let mut frame = None;
    // For each component's id, a bit for each coefficient whose last scan is yet to come.
    let mut awaited = BTreeMap::new();
    let mut in_header = true;
    let mut is_marked = false;
    for segment in Segments::new(file) {
        match (segment.marker, segment.body) {
            (END_OF_IMAGE, _) => {
                is_marked = true;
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
            _ if in_header => orientation = orientation.or(segment.orientation()),
            _ => {}
        }
    }
    let ending = match frame {
        _ if is_marked => Ending::Marked,
        Some(_) if awaited.values().all(|&bits| bits == 0) => Ending::Unmarked,
        _ => Ending::Early,
    };
    Survey { orientation: orientation.unwrap_or(Orientation::NoTransforms), ending }
}
