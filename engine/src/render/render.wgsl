// Computes one pixel of a job's result. The generated `fn write(job, item)` calls it and stores the values.

fn unpack(word: u32) -> vec3u {
    return vec3u(word, word >> 8u, word >> 16u) & vec3u(255u);
}

fn pixel(job: Render, at: vec2u) -> vec3u {
    let place = job.origin + job.direction * vec2i(at);
    if any(bitcast<vec2u>(place) >= job.extent) {
        return vec3u(0u);
    }
    let along = select(place.x, place.y, job.vertical != 0u);
    let line = job.source + u32(select(place.y, place.x, job.vertical != 0u) * job.step_across);
    if job.taps == 0u {
        return unpack(heap[line + u32(along * job.step_along)]);
    }

    let row = select(job.extent.x, job.extent.y, job.vertical != 0u);
    var weight = job.weights + u32(along);
    var source = line + heap[weight] * u32(job.step_along);
    var sum = vec3i(1 << (PRECISION_BITS - 1u));
    for (var tap = 0u; tap < job.taps; tap++) {
        weight += row;
        sum += bitcast<i32>(heap[weight]) * vec3i(unpack(heap[source]));
        source += u32(job.step_along);
    }
    return vec3u(clamp(sum >> vec3u(PRECISION_BITS), vec3i(0), vec3i(255)));
}

fn position(job: Render, index: u32) -> vec2u {
    return vec2u(index % job.width, index / job.width);
}

// The pixel after `at`, in reading order.
fn advance(job: Render, at: vec2u) -> vec2u {
    return select(vec2u(at.x + 1u, at.y), vec2u(0u, at.y + 1u), at.x + 1u == job.width);
}

fn run(job: Render, group: u32, thread: u32) {
    let first = group * job.per_thread * THREADS;
    let end = min(first + job.per_thread * THREADS, job.items);
    for (var item = first + thread; item < end; item += THREADS) {
        write(job, item);
    }
}
