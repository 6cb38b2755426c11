//! Finds the bytes 0xFF of a scan. It has one in every 200 or so, and `memchr` mispredicts a branch or two at each.

use std::arch::x86_64::{_mm_cmpeq_epi8, _mm_movemask_epi8, _mm_set1_epi8};

const BLOCK_BYTES: usize = u64::BITS as usize;
const BLOCKS_AT_ONCE: usize = 256;

pub(super) fn marks(data: &[u8]) -> impl Iterator<Item = usize> {
    let (blocks, rest) = data.as_chunks::<BLOCK_BYTES>();
    let starts = (0..).step_by(BLOCKS_AT_ONCE * BLOCK_BYTES);
    let in_rest = memchr::memchr_iter(0xFF, rest).map(|at| data.len() - rest.len() + at);
    blocks
        .chunks(BLOCKS_AT_ONCE)
        .zip(starts)
        .flat_map(|(blocks, start)| marks_in(blocks, start))
        .chain(in_rest)
}

fn marks_in(blocks: &[[u8; BLOCK_BYTES]], start: usize) -> Vec<usize> {
    // SAFETY: every x86-64 processor has SSE2.
    let bits_of = |&bytes: &[u8; 16]| unsafe {
        _mm_movemask_epi8(_mm_cmpeq_epi8(bytemuck::cast(bytes), _mm_set1_epi8(-1)))
    };
    let (mut marked, mut count) = ([(0, 0); BLOCKS_AT_ONCE], 0);
    for (index, block) in blocks.iter().enumerate() {
        let bits = block.as_chunks().0.iter().rev().fold(0, |bits, bytes| bits << 16 | bits_of(bytes) as u64);
        // A block without a mark is overwritten, which takes no branch.
        marked[count] = (start + index * BLOCK_BYTES, bits);
        count += usize::from(bits != 0);
    }
    let mut marks = Vec::with_capacity(2 * count);
    for &(first, mut bits) in &marked[..count] {
        while bits != 0 {
            marks.push(first + bits.trailing_zeros() as usize);
            bits &= bits - 1;
        }
    }
    marks
}
