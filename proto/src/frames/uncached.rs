//! Copies past the processor's cache. A batch is far larger than that, and would only push out the frames to come.

#[cfg(target_arch = "x86_64")]
pub(super) fn copy(from: &[u8], into: &mut [u8]) {
    use std::arch::x86_64::{__m128i, _mm_sfence, _mm_stream_si128};

    /// Smaller rows make batches that may still be in the cache when they are used.
    const LEAST_BYTES: usize = 4096;

    #[repr(C, align(64))]
    struct Line([__m128i; 4]);

    if from.len() < LEAST_BYTES {
        return into.copy_from_slice(from);
    }
    // SAFETY: any bytes are a valid line, and any line is valid bytes.
    let (head, lines, tail) = unsafe { into.align_to_mut::<Line>() };
    let (from_head, rest) = from.split_at(head.len());
    let (from_lines, from_tail) = rest.split_at(size_of_val(lines));
    head.copy_from_slice(from_head);
    tail.copy_from_slice(from_tail);
    for (Line(line), bytes) in lines.iter_mut().zip(from_lines.as_chunks::<64>().0) {
        for (quarter, &bytes) in line.iter_mut().zip(bytes.as_chunks::<16>().0) {
            // SAFETY: every x86-64 processor has SSE2, and nothing reads `quarter` before the fence.
            unsafe { _mm_stream_si128(quarter, bytemuck::cast(bytes)) };
        }
    }
    // SAFETY: every x86-64 processor has SSE.
    unsafe { _mm_sfence() };
}

#[cfg(not(target_arch = "x86_64"))]
pub(super) fn copy(from: &[u8], into: &mut [u8]) {
    into.copy_from_slice(from);
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_byte_arrives_at_any_alignment_and_no_other_changes() {
        let from: Vec<_> = (0..5000u32).map(|index| (index * 31 % 251) as u8 + 1).collect();
        for (start, length) in (0..64).flat_map(|start| [0, 100, 4096, 4999].map(|length| (start, length))) {
            let (mut into, mut expected) = (vec![0; 5100], vec![0; 5100]);
            super::copy(&from[1..][..length], &mut into[start..][..length]);
            expected[start..][..length].copy_from_slice(&from[1..][..length]);
            assert!(into == expected, "{length} bytes at {start}");
        }
    }
}
