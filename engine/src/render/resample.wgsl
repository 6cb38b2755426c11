// One resampling pass. `Sum`, `START`, `weighted` and `finish_sum` are generated for its arithmetic.

fn read_quad(job: Render, places: Places, backwards: bool) -> mat4x3f {
    let at = in_window(job, places);
    let shown = is_shown(job, at);
    let vertical = job.vertical != 0u;
    let along = vec4u(select(vec4i(0), select(at.x, at.y, vertical), shown));
    let across = select(vec4i(0), select(at.y, at.x, vertical), shown);
    let step = select(job.source.step, job.source.step.yx, vertical);
    let row = select(job.extent.x, job.extent.y, vertical);

    var weight = job.weights + along;
    let first = vec4i(vec4u(heap[weight[0]], heap[weight[1]], heap[weight[2]], heap[weight[3]]));
    var index = vec4u(job.source.origin + first * step.x + across * step.y);
    var sum0 = Sum(START);
    var sum1 = sum0;
    var sum2 = sum0;
    var sum3 = sum0;
    for (var tap = 0u; tap < job.taps; tap++) {
        weight += row;
        sum0 += weighted(source_bits(job.source, index[0]), bitcast<i32>(heap[weight[0]]));
        sum1 += weighted(source_bits(job.source, index[1]), bitcast<i32>(heap[weight[1]]));
        sum2 += weighted(source_bits(job.source, index[2]), bitcast<i32>(heap[weight[2]]));
        sum3 += weighted(source_bits(job.source, index[3]), bitcast<i32>(heap[weight[3]]));
        index += u32(step.x);
    }
    return black_unless(shown, mat4x3f(finish_sum(sum0), finish_sum(sum1), finish_sum(sum2), finish_sum(sum3)));
}
