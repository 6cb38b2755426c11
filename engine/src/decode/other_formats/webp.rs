//! libwebp copies an animation's first frame onto an empty canvas. `image` would blend it, and change its colours.

use std::borrow::Cow;

use super::u32_at;

const FIRST_CHUNK: usize = 12;
const CHUNK_HEADER: usize = 8;
/// Where a frame's flags are, after its place, size and duration.
const FLAGS: usize = CHUNK_HEADER + 15;
const DO_NOT_BLEND: u8 = 0b10;

/// The file, with its first frame marked as not to be blended.
pub(super) fn unblended(file: &[u8]) -> Cow<'_, [u8]> {
    let (mut file, mut at) = (Cow::Borrowed(file), FIRST_CHUNK);
    while let Some(length) = u32_at(&file, at + 4) {
        if file[at..].starts_with(b"ANMF") && at + FLAGS < file.len() {
            file.to_mut()[at + FLAGS] |= DO_NOT_BLEND;
            break;
        }
        at += CHUNK_HEADER + (length as usize).next_multiple_of(2);
    }
    file
}
