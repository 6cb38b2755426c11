// The frame of a stage. An item is four pixels; the generated `render` reads, changes and stores `QUADS` of them.

struct Places {
    x: vec4i,
    y: vec4i,
}

// Where quads are `IN_ONE_ROW`, a thread steps from one to its next, which spares it a division.
var<private> next_in_row: vec2u;
var<private> stride: vec2u;

fn pixel_at(job: Render, index: u32) -> vec2u {
    return vec2u(index % job.width, index / job.width);
}

// A tensor's quad is four pixels in reading order, so that it fills whole words. Otherwise they lie a quarter of the
// image apart, so that neighbouring threads read neighbouring pixels. The last ones may lie below the image.
fn next_places(job: Render, item: u32) -> Places {
    if IN_ONE_ROW {
        let at = vec2i(next_in_row);
        let ahead = next_in_row + stride;
        next_in_row = select(ahead, vec2u(ahead.x - job.width, ahead.y + 1u), ahead.x >= job.width);
        return Places(at.x + vec4i(0, 1, 2, 3), vec4i(at.y));
    }
    let first = select(4u * item, item, SPREAD);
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

fn render_all(job: Render, first: u32, end: u32, backwards: bool) {
    let behind = select(0u, first % THREADS, STORES_TOGETHER);
    for (var item = first; item - behind < end; item += QUADS * THREADS) {
        render(job, item, end, backwards);
    }
}

fn run(job: Render, group: u32, thread: u32) {
    let start = group * job.per_thread * THREADS;
    let end = min(start + job.per_thread * THREADS, job.items);
    next_in_row = pixel_at(job, 4u * (start + thread));
    stride = pixel_at(job, 4u * THREADS);
    begin(job);
    // With a loop of its own, mirroring only renames registers.
    let backwards = job.direction.x * job.source.step.x < 0;
    if MIRRORS_APART && backwards {
        render_all(job, start + thread, end, true);
    } else {
        render_all(job, start + thread, end, backwards && !MIRRORS_APART);
    }
    conclude(job, group * THREADS + thread);
}
