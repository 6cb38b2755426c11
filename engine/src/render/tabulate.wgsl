// Adds up the parts' histograms, and has each thread work out one level's entry of a table.

var<workgroup> totals: array<vec4u, 256>;
var<private> pixel_count: u32;
var<private> measured: mat4x3f;

fn count(level: u32) -> vec4u {
    return totals[level];
}

// Each channel's lowest and highest level, mean and variance.
fn statistics() -> mat4x3f {
    return measured;
}

// It runs once, however often a user's code asks.
fn measure() -> mat4x3f {
    var lowest = vec3f(255.0);
    var highest = vec3f(0.0);
    var sum = vec3f(0.0);
    for (var level = 0u; level < 256u; level++) {
        let pixels = vec3f(count(level).rgb);
        lowest = select(lowest, min(lowest, vec3f(f32(level))), pixels > vec3f(0.0));
        highest = select(highest, vec3f(f32(level)), pixels > vec3f(0.0));
        sum += pixels * f32(level);
    }
    let mean = clamp(sum / f32(pixel_count), lowest, highest);
    var squares = vec3f(0.0);
    for (var level = 0u; level < 256u; level++) {
        squares += vec3f(count(level).rgb) * (f32(level) - mean) * (f32(level) - mean);
    }
    return mat4x3f(lowest, highest, mean, squares / f32(pixel_count));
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
    measured = measure();
    let entry = bitcast<vec3u>(tabulate(enter_call(job.call), thread));
    heap[job.result + thread] = entry.r;
    heap[job.result + 256u + thread] = entry.g;
    heap[job.result + 512u + thread] = entry.b;
}
