// Decodes each piece once more, from its predecessor's exit, and notes where its blocks start.
//
// A segment's first piece starts in a known state, and every piece must reproduce the exit and the block count that
// its successors relied on. So if no thread gives up, the whole scan was read as a serial decoder reads it.

var<private> index: u32;
var<private> piece: Piece;
// The next block to start, and the block after the segment's last.
var<private> block: u32;
var<private> segment_end: u32;
var<private> in_mcu: u32;
var<private> dc_sums: vec3i;
var<private> is_damaged: bool;

fn visit(job: Scan, decoder: Decoder, entry: u32, window: u32) -> bool {
    if decoder.coefficient == 0u {
        if block == segment_end {
            return false;
        }
        let is_own = vec3u(0u, 1u, 2u) == vec3u((job.block_components >> (2u * in_mcu)) & 3u);
        dc_sums += select(vec3i(0), vec3i(entry_value(entry, window)), is_own);
        let dc = select(select(dc_sums.z, dc_sums.y, is_own.y), dc_sums.x, is_own.x);
        heap[job.index + 2u * block] = index;
        heap[job.index + 2u * block + 1u] = ((decoder.bit + entry_bits(entry) - piece.start) << 16u) | (u32(dc) & 0xFFFFu);
        block++;
        in_mcu = select(in_mcu + 1u, 0u, in_mcu + 1u == job.blocks_per_mcu);
    }
    let runs_past_block = (entry_value_bits(entry) != 0u) & (decoder.coefficient + entry_advance(entry) > 64u);
    is_damaged |= runs_past_block | (entry == INVALID_CODE);
    return true;
}

fn run(job: Scan, group: u32, thread: u32) {
    load_lookup(job, thread);
    workgroupBarrier();
    index = group * THREADS + thread;
    if index >= job.piece_count {
        return;
    }
    piece = find_piece(job, index);
    var entry_state = 0u;
    if !piece.starts_segment {
        entry_state = heap[job.exits + index - 1u];
    }
    let segment_start = piece.segment * job.blocks_per_segment;
    segment_end = min(segment_start + job.blocks_per_segment, job.block_count);
    let first_block = segment_start + heap[job.blocks_before + index];
    if first_block > segment_end || (first_block == segment_end && state_coefficient(entry_state) == 0u) {
        // Only padding is left.
        return;
    }

    block = first_block;
    in_mcu = block % job.blocks_per_mcu;
    let decoder = walk(job, piece.start, piece.end, entry_state);
    heap[job.dc_sums + index] = u32(dc_sums.x);
    heap[job.dc_sums + job.piece_count + index] = u32(dc_sums.y);
    heap[job.dc_sums + 2u * job.piece_count + index] = u32(dc_sums.z);

    let claimed_end = first_block + heap[job.counts + index];
    let claimed_exit = heap[job.exits + index];
    var is_proven = !piece.ends_segment && claimed_end == block && claimed_exit == exit_state(decoder, piece.end);
    if block == segment_end && decoder.coefficient == 0u {
        // The segment is complete. Its bits must have sufficed, and later pieces must see that it is over.
        let is_over = claimed_end > block || (claimed_end == block && state_coefficient(claimed_exit) == 0u);
        is_proven = decoder.bit <= piece.segment_end && is_over;
    }
    if is_damaged || !is_proven {
        give_up(job.tables);
    }
}
