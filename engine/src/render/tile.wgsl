// Passes a workgroup's quads through its memory, so that neighbouring threads store neighbouring parts of them.
// Threads that stored their own three would each fill half a sector at a time, at half the speed.

var<workgroup> tile: array<Part, 3u * THREADS>;

fn store_together(job: Render, item: u32, end: u32, first: Part, second: Part, third: Part) {
    let thread = item % THREADS;
    tile[3u * thread] = first;
    tile[3u * thread + 1u] = second;
    tile[3u * thread + 2u] = third;
    workgroupBarrier();
    for (var row = 0u; row < 3u; row++) {
        let part = 3u * (item - thread) + row * THREADS + thread;
        if part < 3u * end {
            store_part(job, part, tile[row * THREADS + thread]);
        }
    }
    workgroupBarrier();
}
