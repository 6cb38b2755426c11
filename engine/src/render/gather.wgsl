// What warps and filters read their source with. The generated `gather` runs the routine for one pixel.

var<private> gathered: Image;
var<private> source_size: vec2i;
// The lowest and the highest place that the thread has read, if the kernel `NOTES_REACH`.
var<private> reached: vec4i = vec4i(0xFFFF, 0xFFFF, 0, 0);

fn is_inside(at: vec2i) -> bool {
    return all(bitcast<vec2u>(at) < vec2u(source_size));
}

// The edge is repeated.
fn fetch(at: vec2i) -> vec3f {
    let place = clamp(at, vec2i(0), source_size - 1);
    if NOTES_REACH {
        reached = vec4i(min(reached.xy, place), max(reached.zw, place));
    }
    return source(gathered, place);
}

fn conclude(job: Render, thread: u32) {
    if NOTES_REACH {
        let corners = vec4u(reached);
        heap[job.reach + 2u * thread] = corners.x | (corners.y << 16u);
        heap[job.reach + 2u * thread + 1u] = corners.z | (corners.w << 16u);
    }
}

// Folds a place into the image, with or without repeating the edge.
fn mirrored(at: vec2i, symmetric: bool) -> vec2i {
    let edge = i32(symmetric);
    let period = max(2 * (source_size - 1 + edge), vec2i(1));
    let folded = vec2i(vec2u(select(at, -at - edge, at < vec2i(0))) % vec2u(period));
    return select(period - edge - folded, folded, folded < source_size);
}

fn fetch_or(at: vec2i, blends: bool, fill: vec3f) -> vec3f {
    return select(fetch(at), fill, blends && !is_inside(at));
}

// Pillow's curve for warps, with a = -1. It gives a flat area back exactly.
fn cubic(taps: mat4x3f, share: f32) -> vec3f {
    let outer = taps[0] - taps[1];
    let inner = taps[2] - taps[3];
    return taps[1] + share * (taps[2] - taps[0] + share * (2.0 * outer + inner - share * (outer + inner)));
}

// Pixel centres lie at halves. `method` and `border` are the choices of the warps' parameters.
fn sample(position: vec2f, method: i32, border: i32, fill: vec3f, white: f32) -> vec3f {
    let place = clamp(position, vec2f(-4.0), vec2f(source_size) + 4.0);
    if border == 0 && !is_inside(vec2i(floor(place))) {
        return fill;
    }
    let blends = border == 1;
    if method == 0 {
        return fetch_or(vec2i(floor(place)), blends, fill);
    }
    let corner = floor(place - 0.5);
    let share = place - 0.5 - corner;
    let reach = method - 1;
    var rows = mat4x3f();
    for (var y = -reach; y <= reach + 1; y++) {
        let at = vec2i(corner) + vec2i(0, y);
        let left = fetch_or(at, blends, fill);
        let right = fetch_or(at + vec2i(1, 0), blends, fill);
        var row = left + (right - left) * share.x;
        if method == 2 {
            row = cubic(mat4x3f(fetch_or(at - vec2i(1, 0), blends, fill), left, right, fetch_or(at + vec2i(2, 0), blends, fill)), share.x);
        }
        rows = mat4x3f(rows[1], rows[2], rows[3], row);
    }
    let value = select(rows[2] + (rows[3] - rows[2]) * share.y, cubic(rows, share.y), method == 2);
    return select(value, truncated(value, white), border == 0);
}

// A loop, so that the routine is compiled once.
fn read_quad(job: Render, places: Places, backwards: bool) -> mat4x3f {
    gathered = job.source;
    source_size = vec2i(job.source.extent);
    let call = enter_call(job.gather);
    var left = places;
    var quad = mat4x3f();
    for (var pixel = 0; pixel < 4; pixel++) {
        let before = reached;
        quad = mat4x3f(quad[1], quad[2], quad[3], gather(job, call, job.first + vec2i(left.x[0], left.y[0])));
        if NOTES_REACH && u32(left.y[0]) >= job.extent.y {
            reached = before;
        }
        left = Places(left.x.yzwx, left.y.yzwx);
    }
    return quad;
}
