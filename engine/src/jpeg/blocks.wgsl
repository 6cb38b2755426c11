// Decodes the blocks of one plane, a block per thread, with libjpeg's accurate integer inverse DCT.

// libjpeg-turbo's SIMD code overflows 16 bits past these, and then only it can say what the pixels are.
// No encoder's output comes near them.
const MOST_COEFFICIENT = 8191;
const MOST_AFTER_COLUMNS = 16383;

// Two neighbours of a row to a word. Words are interleaved by thread, so that no two threads meet in a memory bank.
var<workgroup> pairs: array<u32, 32u * THREADS>;
var<workgroup> lookup: array<u32, LOOKUP_SLOTS>;
var<workgroup> quantization: array<u32, 64u>;

// Eight values along a row or a column.
struct Line {
    low: vec4i,
    high: vec4i,
}

fn load_four(first: u32, step: u32) -> vec4u {
    return vec4u(pairs[first], pairs[first + step], pairs[first + 2u * step], pairs[first + 3u * step]);
}

fn store_four(first: u32, step: u32, words: vec4u) {
    pairs[first] = words.x;
    pairs[first + step] = words.y;
    pairs[first + 2u * step] = words.z;
    pairs[first + 3u * step] = words.w;
}

fn lefts(words: vec4u) -> vec4i {
    return rights(words << vec4u(16u));
}

fn rights(words: vec4u) -> vec4i {
    return bitcast<vec4i>(words) >> vec4u(16u);
}

fn paired(left: vec4i, right: vec4i) -> vec4u {
    return (bitcast<vec4u>(left) & vec4u(0xFFFFu)) | (bitcast<vec4u>(right) << vec4u(16u));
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
    var bit = (heap[job.starts + piece] & 0x7FFFFFFFu) + (noted >> 16u);
    var reader = start_reading(job.data, bit);
    // DC values wrap at 16 bits, as libjpeg's do.
    let dc = (bitcast<i32>((heap[job.dc_sums + piece] + noted) << 16u) >> 16u) * i32(quantization[0] & 0xFFFFu);
    for (var row = 0u; row < 8u; row++) {
        store_four(4u * row * THREADS + thread, THREADS, vec4u(0u));
    }
    pairs[thread] = u32(dc) & 0xFFFFu;

    var largest = abs(dc);
    var coefficient = 1u;
    while coefficient < 64u {
        reader = next_word(reader);
        let word_end = (bit | 31u) + 1u;
        while (bit < word_end) & (coefficient < 64u) {
            let window = peek(reader, bit);
            var entry = lookup[lookup_slot(window)];
            if entry == NOT_LOOKED_UP {
                entry = search(job.tables.codes, false, window >> 16u);
            }
            bit += entry_bits(entry);
            coefficient += entry_advance(entry);
            // A symbol without a value adds 0, wherever it lands.
            let step = quantization[(coefficient - 1u) & 63u];
            let value = entry_value(entry, window) * i32(step & 0xFFFFu);
            pairs[(step >> 17u) * THREADS + thread] |= (u32(value) & 0xFFFFu) << ((step >> 12u) & 16u);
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
    for (var pair = 0u; pair < 4u; pair++) {
        let upper = pair * THREADS + thread;
        let lower = upper + 16u * THREADS;
        let low = load_four(upper, 4u * THREADS);
        let high = load_four(lower, 4u * THREADS);
        let left = transform(Line(lefts(low), lefts(high)), 11u);
        let right = transform(Line(rights(low), rights(high)), 11u);
        store_four(upper, 4u * THREADS, paired(left.low, right.low));
        store_four(lower, 4u * THREADS, paired(left.high, right.high));
        largest_after = max(largest_after, max(max(abs(left.low), abs(left.high)), max(abs(right.low), abs(right.high))));
    }
    if largest > MOST_COEFFICIENT || any(largest_after > vec4i(MOST_AFTER_COLUMNS)) {
        give_up(job.tables);
    }

    let row_words = 2u * job.plane.blocks.x;
    for (var row = 0u; row < 8u; row++) {
        let words = load_four(4u * row * THREADS + thread, THREADS);
        let even = lefts(words);
        let odd = rights(words);
        let line = transform(Line(vec4i(even.x, odd.x, even.y, odd.y), vec4i(even.z, odd.z, even.w, odd.w)), 18u);
        let at = job.plane.samples + (8u * in_plane.y + row) * row_words + 2u * in_plane.x;
        heap[at] = pack_samples(line.low);
        heap[at + 1u] = pack_samples(line.high);
    }
}

fn run(job: Blocks, group: u32, thread: u32) {
    for (var slot = thread; slot < LOOKUP_SLOTS; slot += THREADS) {
        lookup[slot] = heap[job.tables.lookup + slot] >> 16u;
    }
    if thread < 64u {
        quantization[thread] = heap[job.quantization + thread];
    }
    workgroupBarrier();
    if heap[job.tables.status] != DECODED {
        return;
    }
    let first = group * PER_THREAD * THREADS;
    let end = min(first + PER_THREAD * THREADS, job.plane.blocks.x * job.plane.blocks.y);
    for (var item = first + thread; item < end; item += THREADS) {
        decode_block(job, item, thread);
    }
}
