// Adds up the parts' histograms, and has each thread work out one level's entry of a table.

var<workgroup> totals: array<vec4u, 256>;
var<private> pixel_count: u32;

fn count(level: u32) -> vec4u {
    return totals[level];
}

fn run(job: Histogram, group: u32, thread: u32) {
    var total = vec4u(0u);
    for (var part = 0u; part < job.parts; part++) {
        let at = job.counts + 1024u * part + thread;
        total += vec4u(heap[at], heap[at + 256u], heap[at + 512u], heap[at + 768u]);
    }
    totals[thread] = total;
    workgroupBarrier();
    pixel_count = job.source.extent.x * job.source.extent.y;
    let entry = bitcast<vec3u>(tabulate(enter_call(job.call), thread));
    heap[job.result + thread] = entry.r;
    heap[job.result + 256u + thread] = entry.g;
    heap[job.result + 512u + thread] = entry.b;
}
