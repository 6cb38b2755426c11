// Passes a workgroup's quads through its memory, so that neighbouring threads store neighbouring words.

var<workgroup> tile: array<u32, THREADS * TILE_WORDS / 32u * 33u>;

// The gaps keep threads apart in the memory's banks.
fn tile_slot(word: u32) -> u32 {
    return word + word / 32u;
}

fn store_tile(job: Render, first: u32, thread: u32) {
    workgroupBarrier();
    let start = first * TILE_WORDS + thread;
    let slot = tile_slot(thread);
    for (var row = 0u; row < TILE_WORDS; row++) {
        if start + row * THREADS < job.items * TILE_WORDS {
            heap[job.result + start + row * THREADS] = tile[slot + tile_slot(row * THREADS)];
        }
    }
    workgroupBarrier();
}
