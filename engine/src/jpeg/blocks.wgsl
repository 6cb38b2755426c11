// Decodes the blocks of one plane, a block per thread, with libjpeg's accurate integer inverse DCT.

// libjpeg-turbo's SIMD code overflows 16 bits past these, and then only it can say what the pixels are.
// No encoder's output comes near them.
const MOST_COEFFICIENT = 8191;
const MOST_AFTER_COLUMNS = 16383;

// Interleaved by thread, so that no two threads meet in a memory bank.
var<workgroup> coefficients: array<i32, 64u * THREADS>;

// Eight values along a row or a column.
struct Line {
    low: vec4i,
    high: vec4i,
}

fn load_line(first: u32, step: u32) -> Line {
    let at = first + step * vec4u(0u, 1u, 2u, 3u);
    let far = at + 4u * step;
    return Line(
        vec4i(coefficients[at.x], coefficients[at.y], coefficients[at.z], coefficients[at.w]),
        vec4i(coefficients[far.x], coefficients[far.y], coefficients[far.z], coefficients[far.w]),
    );
}

fn store_four(first: u32, step: u32, values: vec4i) {
    coefficients[first] = values.x;
    coefficients[first + step] = values.y;
    coefficients[first + 2u * step] = values.z;
    coefficients[first + 3u * step] = values.w;
}

// The one-dimensional transform of Loeffler, Ligtenberg and Moschytz, with factors scaled by 2^13.
fn transform(line: Line, shift: u32) -> Line {
    let even_in = vec4i(line.low.xz, line.high.xz);
    let rotation = (even_in.y + even_in.w) * 4433;
    let outer = rotation + even_in.y * 6270;
    let inner = rotation - even_in.w * 15137;
    let sum = (even_in.x + even_in.z) << 13u;
    let difference = (even_in.x - even_in.z) << 13u;
    let even = vec4i(sum + outer, difference + inner, difference - inner, sum - outer) + (1 << (shift - 1u));

    let odd_in = vec4i(line.low.yw, line.high.yw);
    let common_part = (odd_in.x + odd_in.y + odd_in.z + odd_in.w) * 9633;
    let ends = (odd_in.x + odd_in.w) * -7373;
    let middles = (odd_in.y + odd_in.z) * -20995;
    let firsts = (odd_in.x + odd_in.z) * -3196 + common_part;
    let seconds = (odd_in.y + odd_in.w) * -16069 + common_part;
    let odd = odd_in * vec4i(12299, 25172, 16819, 2446)
        + vec4i(ends + firsts, middles + seconds, middles + firsts, ends + seconds);

    return Line((even + odd) >> vec4u(shift), ((even - odd) >> vec4u(shift)).wzyx);
}

fn pack_samples(values: vec4i) -> u32 {
    let levels = vec4u(clamp(values + 128, vec4i(0), vec4i(255)));
    return levels.x | (levels.y << 8u) | (levels.z << 16u) | (levels.w << 24u);
}

// Fills this thread's coefficients from the stream, and gives the largest magnitude.
fn read_block(job: Blocks, block: u32, thread: u32) -> i32 {
    let piece = heap[job.index + 2u * block];
    let noted = heap[job.index + 2u * block + 1u];
    var reader = start_reading(job.data, (heap[job.starts + piece] & 0x7FFFFFFFu) + (noted >> 16u));
    // DC values wrap at 16 bits, as libjpeg's do.
    let dc = (bitcast<i32>((heap[job.dc_sums + piece] + noted) << 16u) >> 16u) * i32(heap[job.quantization] & 0xFFFFu);
    for (var place = 0u; place < 64u; place += 4u) {
        store_four(place * THREADS + thread, THREADS, vec4i(0));
    }
    coefficients[thread] = dc;

    var largest = abs(dc);
    var coefficient = 1u;
    while coefficient < 64u {
        let window = peek(reader);
        var entry = heap[job.tables.lookup + lookup_slot(window)] >> 16u;
        if entry == NOT_LOOKED_UP {
            entry = search(job.tables.codes, false, window >> 16u);
        }
        skip(&reader, entry_bits(entry));
        coefficient += entry_advance(entry);
        if entry_value_bits(entry) != 0u {
            let quantization = heap[job.quantization + coefficient - 1u];
            let value = entry_value(entry, window) * i32(quantization & 0xFFFFu);
            coefficients[(quantization >> 16u) * THREADS + thread] = value;
            largest = max(largest, abs(value));
        }
    }
    return largest;
}

fn decode_block(job: Blocks, item: u32, thread: u32) {
    let in_plane = vec2u(item % job.plane.blocks.x, item / job.plane.blocks.x);
    let mcu = (job.plane.first_block + in_plane) / job.sampling;
    let in_mcu = job.plane.first_block + in_plane - mcu * job.sampling;
    let block = (mcu.y * job.mcus_across + mcu.x) * job.blocks_per_mcu + job.first_in_mcu + in_mcu.y * job.sampling.x + in_mcu.x;
    let largest = read_block(job, block, thread);

    var largest_after = vec4i(0);
    for (var column = 0u; column < 8u; column++) {
        let first = column * THREADS + thread;
        let line = transform(load_line(first, 8u * THREADS), 11u);
        store_four(first, 8u * THREADS, line.low);
        store_four(first + 32u * THREADS, 8u * THREADS, line.high);
        largest_after = max(largest_after, max(abs(line.low), abs(line.high)));
    }
    if largest > MOST_COEFFICIENT || any(largest_after > vec4i(MOST_AFTER_COLUMNS)) {
        give_up(job.tables);
    }

    let row_words = 2u * job.plane.blocks.x;
    for (var row = 0u; row < 8u; row++) {
        let line = transform(load_line(row * 8u * THREADS + thread, THREADS), 18u);
        let at = job.plane.samples + (8u * in_plane.y + row) * row_words + 2u * in_plane.x;
        heap[at] = pack_samples(line.low);
        heap[at + 1u] = pack_samples(line.high);
    }
}

fn run(job: Blocks, group: u32, thread: u32) {
    if heap[job.tables.status] != DECODED {
        return;
    }
    let first = group * PER_THREAD * THREADS;
    let end = min(first + PER_THREAD * THREADS, job.plane.blocks.x * job.plane.blocks.y);
    for (var item = first + thread; item < end; item += THREADS) {
        decode_block(job, item, thread);
    }
}
