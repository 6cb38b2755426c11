//! Reads part of a snappy stream.
//!
//! A stream is a row of elements: literal bytes, and copies of what came before. Compressors take 64 KiB at a time
//! and copy only within those, so a page falls into pieces that decompress alone. The format does not promise
//! that, so the pieces are found by looking.

use prost::encoding::encode_varint;

/// A place between two elements that no copy reaches across.
#[derive(Clone, Copy)]
pub(super) struct Cut {
    /// The bytes before it in the stream, and what those decompress to.
    pub packed: usize,
    pub plain: usize,
}

/// All the cuts of a stream in order, with its start and its end. `None` if it is malformed.
pub(super) fn cuts(stream: &[u8]) -> Option<Vec<Cut>> {
    // The stream starts with its length, as a varint.
    let mut here = Cut { packed: stream.iter().position(|byte| byte & 0x80 == 0)? + 1, plain: 0 };
    let mut cuts = vec![here];
    while let Some((&tag, rest)) = stream.get(here.packed..)?.split_first() {
        let number =
            |bytes| Some(rest.get(..bytes)?.iter().rfold(0, |high, &low| high << 8 | usize::from(low)));
        let high = usize::from(tag >> 2);
        // The element's bytes after its tag, those that it gives, and how far back it copies from.
        let (packed, plain, distance) = match tag & 3 {
            0 if high < 60 => (high + 1, high + 1, 0),
            0 => number(high - 59).map(|length| (high - 59 + length + 1, length + 1, 0))?,
            1 => (1, 4 + (high & 7), (high >> 3) << 8 | number(1)?),
            2 => (2, high + 1, number(2)?),
            _ => (4, high + 1, number(4)?),
        };
        let source = here.plain.checked_sub(distance)?;
        while cuts.pop_if(|cut| cut.plain > source).is_some() {}
        here = Cut { packed: here.packed + 1 + packed, plain: here.plain + plain };
        cuts.push(here);
    }
    Some(cuts)
}

/// What the elements between two cuts stand for, if that has `size` bytes.
pub(super) fn decompress(elements: &[u8], size: u32) -> Option<Vec<u8>> {
    let mut stream = Vec::with_capacity(elements.len() + 5);
    encode_varint(size.into(), &mut stream);
    stream.extend_from_slice(elements);
    snap::raw::Decoder::new().decompress_vec(&stream).ok()
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(0), ..ProptestConfig::default() })]

        #[test]
        fn the_pieces_between_cuts_decompress_alone(runs in vec((0..6u8, 1..40_000usize), 1..12)) {
            let mut plain = Vec::new();
            for (seed, length) in runs {
                let mut noise = vec![0; length];
                blake3::Hasher::new().update(&[seed]).finalize_xof().fill(&mut noise);
                plain.extend(noise.iter().map(|byte| byte >> (seed * 7 / 5)));
            }
            let stream = snap::raw::Encoder::new().compress_vec(&plain).unwrap();
            let mut joined = Vec::new();
            for pair in cuts(&stream).unwrap().windows(2) {
                let size = pair[1].plain - pair[0].plain;
                prop_assert!(size <= 64 << 10);
                joined.extend(decompress(&stream[pair[0].packed..pair[1].packed], size as u32).unwrap());
            }
            prop_assert!(joined == plain);
        }
    }
}
