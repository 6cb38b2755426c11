// For each piece, the sum of the values of the pieces before it in its restart segment. One workgroup takes a whole row.

// For each thread's run of pieces: the sum since its last segment start, and whether it has one.
var<workgroup> runs: array<vec2u, THREADS>;

fn starts_segment(job: Sum, piece: u32) -> bool {
    return heap[job.starts + piece] >> 31u != 0u;
}

fn join(before: vec2u, after: vec2u) -> vec2u {
    return select(vec2u(before.x + after.x, before.y), after, after.y != 0u);
}

fn run(job: Sum, group: u32, thread: u32) {
    let per_thread = (job.count + THREADS - 1u) / THREADS;
    let first = thread * per_thread;
    let end = min(first + per_thread, job.count);

    var total = vec2u(0u);
    for (var piece = first; piece < end; piece++) {
        total = join(total, vec2u(heap[job.values + piece], u32(starts_segment(job, piece))));
    }
    runs[thread] = total;
    for (var reach = 1u; reach < THREADS; reach *= 2u) {
        workgroupBarrier();
        if thread >= reach {
            total = join(runs[thread - reach], total);
        }
        workgroupBarrier();
        runs[thread] = total;
    }
    workgroupBarrier();

    // The first piece starts a segment, so thread 0 drops what it reads here.
    var sum = runs[max(thread, 1u) - 1u].x;
    for (var piece = first; piece < end; piece++) {
        let value = heap[job.values + piece];
        sum = select(sum, 0u, starts_segment(job, piece));
        heap[job.sums + piece] = sum;
        sum += value;
    }
}
