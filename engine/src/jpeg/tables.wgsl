// Builds the look-up table of one pair of Huffman tables, and sets the image's status.

fn slot_entry(job: Tables, is_dc: bool, slot: u32) -> u32 {
    let range = u32(i32(slot) >= RANGE_SLOTS.y) + u32(i32(slot) >= RANGE_SLOTS.z);
    let shift = RANGE_SHIFTS[range];
    let entry = search(job.codes, is_dc, u32(RANGE_HEADS[range] + ((i32(slot) - RANGE_SLOTS[range]) << shift)));
    return select(NOT_LOOKED_UP, entry, entry_bits(entry) - entry_value_bits(entry) + shift <= 16u);
}

fn run(job: Tables, group: u32, thread: u32) {
    for (var slot = thread; slot < LOOKUP_SLOTS; slot += THREADS) {
        heap[job.lookup + slot] = slot_entry(job, true, slot) | (slot_entry(job, false, slot) << 16u);
    }
    if thread == 0u {
        heap[job.status] = DECODED;
    }
}
