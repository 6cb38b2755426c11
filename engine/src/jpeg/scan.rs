//! Copies a scan's bits without their byte stuffing and restart markers.

use super::markers::{END_OF_IMAGE, FIRST_RESTART};

/// Whole data may end in a few zeros. More are what an unfinished copy leaves, and would decode as any other bits.
const MOST_FINAL_ZEROS: usize = 8;

/// For data that no end marker follows.
pub(crate) fn without_padding(data: &[u8]) -> &[u8] {
    let zeros = data.iter().rev().take_while(|&&byte| byte == 0).count();
    &data[..data.len() - zeros.saturating_sub(MOST_FINAL_ZEROS)]
}

/// Appends the scan at the start of `data` to `out`, and gives the end of each restart segment, in bytes from
/// the scan's start. `None` if the scan has a marker out of place, or padding in place of the end marker.
pub(super) fn unstuff(data: &[u8], out: &mut Vec<u8>) -> Option<Vec<u32>> {
    let base = out.len();
    // With room for the tables that follow, so that the scan is not moved again.
    out.reserve(data.len() + data.len() / 16 + (32 << 10));
    let mut ends = Vec::new();
    let mut copied = 0;
    let (mut scan_end, mut has_end_marker) = (data.len(), false);
    #[cfg(target_arch = "x86_64")]
    let marks = super::marks::marks(data);
    #[cfg(not(target_arch = "x86_64"))]
    let marks = memchr::memchr_iter(0xFF, data);
    for at in marks {
        if at < copied {
            continue;
        }
        if data.get(at + 1) == Some(&0) {
            out.extend_from_slice(&data[copied..=at]);
            copied = at + 2;
            continue;
        }
        // Any number of fill bytes may precede a marker.
        match data[at..].iter().position(|&byte| byte != 0xFF).map(|fill| (at + fill, data[at + fill])) {
            ending @ (None | Some((_, END_OF_IMAGE))) => {
                (scan_end, has_end_marker) = (at, ending.is_some());
                break;
            }
            Some((marker_at, marker)) if marker == FIRST_RESTART + (ends.len() % 8) as u8 => {
                out.extend_from_slice(&data[copied..at]);
                ends.push((out.len() - base) as u32);
                copied = marker_at + 1;
            }
            Some(_) => return None,
        }
    }
    if !has_end_marker && without_padding(&data[..scan_end]).len() < scan_end {
        return None;
    }
    out.extend_from_slice(&data[copied..scan_end]);
    ends.push((out.len() - base) as u32);
    Some(ends)
}
