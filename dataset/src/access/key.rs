//! Stand-ins for keys that stores allow and `object_store`'s paths do not, such as `a//b` or one with a tab.
//!
//! What a path cannot hold is written in hex between two marks. Listings are given stand-ins on their way in,
//! and requests get the real key back on their way out. Any other key is its own stand-in.

use std::{borrow::Cow, fmt::Write};

/// A code point that Unicode keeps for a program's own use.
const MARK: char = '\u{FDD0}';
const MARK_IN_URL: &str = "%EF%B7%90";

pub(crate) fn stand_in(key: &[u8]) -> Cow<'_, str> {
    let is_odd = |letter: char| letter.is_ascii_control() || letter == MARK;
    let segments = key.split(|&byte| byte == b'/');
    let is_odd_segment = |segment: &[u8]| matches!(segment, b"" | b"." | b"..");
    if let Ok(text) = str::from_utf8(key)
        && !text.contains(is_odd)
        && !segments.clone().any(is_odd_segment)
    {
        return text.into();
    }
    let mut text = String::new();
    for segment in segments {
        if is_odd_segment(segment) {
            push_hex(&mut text, segment);
        } else {
            for chunk in segment.utf8_chunks() {
                for letter in chunk.valid().chars() {
                    if is_odd(letter) {
                        push_hex(&mut text, letter.encode_utf8(&mut [0; 4]).as_bytes());
                    } else {
                        text.push(letter);
                    }
                }
                if !chunk.invalid().is_empty() {
                    push_hex(&mut text, chunk.invalid());
                }
            }
        }
        text.push('/');
    }
    text.pop();
    text.into()
}

/// The key that a stand-in stands for.
pub(crate) fn real(stand_in: &str) -> Cow<'_, [u8]> {
    if !stand_in.contains(MARK) {
        return stand_in.as_bytes().into();
    }
    let mut key = Vec::new();
    for (index, piece) in stand_in.split(MARK).enumerate() {
        if index % 2 == 0 {
            key.extend(piece.as_bytes());
        } else {
            key.extend(pairs(piece).filter_map(|pair| u8::from_str_radix(pair, 16).ok()));
        }
    }
    key.into()
}

/// The same within a URL that has escapes. `None` if it holds no stand-in.
pub(crate) fn real_in_url(url: &str) -> Option<String> {
    url.contains(MARK_IN_URL).then(|| {
        let mut real = String::new();
        for (index, piece) in url.split(MARK_IN_URL).enumerate() {
            if index % 2 == 0 {
                real.push_str(piece);
            } else {
                real.extend(pairs(piece).flat_map(|pair| ["%", pair]));
            }
        }
        real
    })
}

/// HTTP clients and servers resolve dots and may stop at a zero byte, so such a key could lead out of the data roots.
pub(crate) fn can_be_requested(key: &[u8]) -> bool {
    !key.contains(&0) && !key.split(|&byte| byte == b'/').any(|segment| matches!(segment, b"." | b".."))
}

fn push_hex(text: &mut String, bytes: &[u8]) {
    text.push(MARK);
    for byte in bytes {
        write!(text, "{byte:02X}").expect("a string takes any text");
    }
    text.push(MARK);
}

fn pairs(hex: &str) -> impl Iterator<Item = &str> {
    (0..hex.len()).step_by(2).filter_map(|start| hex.get(start..start + 2))
}

#[cfg(test)]
mod tests {
    use object_store::path::Path;
    use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn every_key_has_a_path_that_leads_back_to_it(
            pieces in prop::collection::vec(
                prop::sample::select(vec![&b"/"[..], b".", b"a", b"2E", b"%", b"\t", b"\0", b"\xFF", "é".as_bytes(), "\u{FDD0}".as_bytes()]),
                0..8,
            )
        ) {
            let key = pieces.concat();
            let path = Path::parse(stand_in(&key)).unwrap();
            prop_assert_eq!(&*real(path.as_ref()), &key);
            let url = utf8_percent_encode(path.as_ref(), NON_ALPHANUMERIC).to_string();
            let url = real_in_url(&url).unwrap_or(url);
            prop_assert_eq!(Vec::from_iter(percent_decode_str(&url)), key);
        }
    }
}
