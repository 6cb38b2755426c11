// Decodes each piece once more, from its predecessor's exit, and notes where its blocks start.
//
// A segment's first piece starts in a known state, and every piece must reproduce the exit and the block count that
// its successors relied on. So if no thread gives up, the whole scan was read as a serial decoder reads it.

fn run(job: Scan, group: u32, thread: u32) {
    load_lookup(job, thread);
    workgroupBarrier();
    let index = group * THREADS + thread;
    if index >= job.piece_count {
        return;
    }
    let piece = find_piece(job, index);
    var entry_state = 0u;
    if !piece.starts_segment {
        entry_state = heap[job.exits + index - 1u];
    }
    let segment_start = piece.segment * job.blocks_per_segment;
    let segment_end = min(segment_start + job.blocks_per_segment, job.block_count);
    let first_block = segment_start + heap[job.blocks_before + index];
    if first_block > segment_end || (first_block == segment_end && state_coefficient(entry_state) == 0u) {
        // Only padding is left.
        return;
    }

    var decoder = start_decoder(job, piece.start, entry_state);
    var block = first_block;
    var in_mcu = block % job.blocks_per_mcu;
    var dc_sums = vec3i(0);
    var is_damaged = false;
    while decoder.bit < piece.end && (block < segment_end || decoder.coefficient != 0u) {
        let entry = next_entry(job, decoder);
        let runs_past_block = entry_value_bits(entry) != 0u && decoder.coefficient + entry_advance(entry) > 64u;
        is_damaged |= runs_past_block | (entry == INVALID_CODE);
        if decoder.coefficient == 0u {
            let is_own = vec3u(0u, 1u, 2u) == vec3u((job.block_components >> (2u * in_mcu)) & 3u);
            dc_sums += select(vec3i(0), vec3i(entry_value(entry, peek(decoder.reader))), is_own);
            let dc = select(select(dc_sums.z, dc_sums.y, is_own.y), dc_sums.x, is_own.x);
            heap[job.index + 2u * block] = index;
            heap[job.index + 2u * block + 1u] = ((decoder.bit + entry_bits(entry) - piece.start) << 16u) | (u32(dc) & 0xFFFFu);
            block++;
            in_mcu = select(in_mcu + 1u, 0u, in_mcu + 1u == job.blocks_per_mcu);
        }
        consume(job, &decoder, entry);
    }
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
