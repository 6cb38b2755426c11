// The frame of a stage. An item is four pixels; the generated `render` reads, changes and stores `QUADS` of them.

struct Places {
    x: vec4i,
    y: vec4i,
}

// A tensor's quad is four pixels in reading order, so that it fills whole words. Otherwise they lie a quarter of the
// image apart, so that neighbouring threads read neighbouring pixels. The last ones may lie below the image.
fn places_of(job: Render, item: u32) -> Places {
    let first = select(4u * item, item, SPREAD);
    if IN_ONE_ROW {
        return Places(i32(first % job.width) + vec4i(0, 1, 2, 3), vec4i(i32(first / job.width)));
    }
    let index = first + vec4u(0u, 1u, 2u, 3u) * select(1u, job.items, SPREAD);
    let y = index / job.width;
    return Places(vec4i(index - y * job.width), vec4i(y));
}

// Where pixels of the result lie in what the reader computes.
fn in_window(job: Render, at: Places) -> Places {
    return Places(job.origin.x + job.direction.x * at.x, job.origin.y + job.direction.y * at.y);
}

fn is_shown(job: Render, at: Places) -> vec4<bool> {
    return (bitcast<vec4u>(at.x) < vec4u(job.extent.x)) & (bitcast<vec4u>(at.y) < vec4u(job.extent.y));
}

fn black_unless(shown: vec4<bool>, quad: mat4x3f) -> mat4x3f {
    let black = vec3f(0.0);
    return mat4x3f(select(black, quad[0], shown.x), select(black, quad[1], shown.y), select(black, quad[2], shown.z), select(black, quad[3], shown.w));
}

fn run(job: Render, group: u32, thread: u32) {
    begin(job);
    let start = group * job.per_thread * THREADS;
    let end = min(start + job.per_thread * THREADS, job.items);
    for (var first = start; first + select(thread, 0u, TILED) < end; first += QUADS * THREADS) {
        render(job, first, thread);
    }
}
