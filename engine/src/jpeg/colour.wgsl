// Turns planes into RGB pixels, with libjpeg's smooth ("fancy") upsampling and its fixed-point colour conversion.

fn sample(plane: Plane, at: vec2u) -> u32 {
    let place = at - 8u * plane.first_block;
    let byte = place.y * 8u * plane.blocks.x + place.x;
    return (heap[plane.samples + byte / 4u] >> (byte % 4u * 8u)) & 255u;
}

fn upsampled(plane: Plane, pixel: vec2u) -> i32 {
    if all(plane.factor == vec2u(1u)) {
        return i32(sample(plane, pixel));
    }
    if plane.is_smooth == 0u {
        return i32(sample(plane, pixel / plane.factor));
    }
    // A pixel is three parts its own sample and one part the next nearest. The rounding alternates, to stay unbiased.
    let near = pixel >> (plane.factor - 1u);
    let is_second = pixel & vec2u(1u);
    let far = min(max(near + 2u * is_second, vec2u(1u)) - 1u, plane.extent - 1u);
    let own = 3u * sample(plane, near);
    if plane.factor.y == 1u {
        return i32((own + sample(plane, vec2u(far.x, near.y)) + 1u + is_second.x) >> 2u);
    }
    let own_column = own + sample(plane, vec2u(near.x, far.y));
    if plane.factor.x == 1u {
        return i32((own_column + 1u + is_second.y) >> 2u);
    }
    let far_column = 3u * sample(plane, vec2u(far.x, near.y)) + sample(plane, far);
    return i32((3u * own_column + far_column + 8u - is_second.x) >> 4u);
}

fn rgb_at(job: Colour, pixel: vec2u) -> vec3i {
    let first = upsampled(job.first, pixel);
    if job.space == GREY {
        return vec3i(first);
    }
    let others = vec2i(upsampled(job.second, pixel), upsampled(job.third, pixel));
    if job.space == RGB {
        return vec3i(first, others);
    }
    let chroma = others - 128;
    let shift = vec3i(0, -22554, 116130) * chroma.x + vec3i(91881, -46802, 0) * chroma.y + 32768;
    return clamp(first + (shift >> vec3u(16u)), vec3i(0), vec3i(255));
}

fn run(job: Colour, group: u32, thread: u32) {
    let first = group * PER_THREAD * THREADS;
    let end = min(first + PER_THREAD * THREADS, job.extent.x * job.extent.y);
    for (var item = first + thread; item < end; item += THREADS) {
        let rgb = vec3u(rgb_at(job, job.origin + vec2u(item % job.extent.x, item / job.extent.x)));
        heap[job.result + item] = rgb.r | (rgb.g << 8u) | (rgb.b << 16u);
    }
}
