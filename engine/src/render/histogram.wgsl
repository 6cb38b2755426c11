// Counts the levels of red, green, blue and luma in one part of an image.

var<workgroup> counts: array<atomic<u32>, 1024>;

fn run(job: Histogram, group: u32, thread: u32) {
    for (var channel = 0u; channel < 4u; channel++) {
        atomicStore(&counts[256u * channel + thread], 0u);
    }
    workgroupBarrier();
    let width = job.source.extent.x;
    for (var index = group * THREADS + thread; index < width * job.source.extent.y; index += job.parts * THREADS) {
        let rgb = source(job.source, vec2i(vec2u(index % width, index / width)));
        let levels = vec4u(vec4f(rgb, luma(rgb, 255.0)));
        atomicAdd(&counts[levels.x], 1u);
        atomicAdd(&counts[256u + levels.y], 1u);
        atomicAdd(&counts[512u + levels.z], 1u);
        atomicAdd(&counts[768u + levels.w], 1u);
    }
    workgroupBarrier();
    for (var channel = 0u; channel < 4u; channel++) {
        heap[job.counts + 1024u * group + 256u * channel + thread] = atomicLoad(&counts[256u * channel + thread]);
    }
}
