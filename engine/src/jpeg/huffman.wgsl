// Reading Huffman symbols. An *entry* is 16 bits that say all about the symbol at the head of the stream:
//   bits 0-4   the length of its code and its value together
//   bits 5-8   the length of its value
//   bits 9-15  how many coefficients it moves on; 64 for the end of a block

const NOT_LOOKED_UP = 0u;
const INVALID_CODE = 16u | (127u << 9u);

// Longer codes start with more ones. So a look-up table has three ranges of the stream's next 16 bits, which it
// tells apart by their first 9, 13 and 16 bits. That resolves all but a few in 100,000 symbols of real photos.
const RANGE_HEADS = vec3i(0, 0xF800, 0xFF00);
const RANGE_SHIFTS = vec3u(7u, 3u, 0u);
const RANGE_SLOTS = vec3i(0, 496, 720);

fn entry_bits(entry: u32) -> u32 {
    return entry & 31u;
}

fn entry_value_bits(entry: u32) -> u32 {
    return (entry >> 5u) & 15u;
}

fn entry_advance(entry: u32) -> u32 {
    return entry >> 9u;
}

// The signed value that follows the code at the top of `window`.
fn entry_value(entry: u32, window: u32) -> i32 {
    let mask = (1u << entry_value_bits(entry)) - 1u;
    let bits = (window >> (32u - entry_bits(entry))) & mask;
    return i32(bits) - select(i32(mask), 0, bits > mask >> 1u);
}

// Finds the code at the top of the 16 bits `head` by its length. `codes` is a DC table, with its AC table behind it.
fn search(codes: u32, is_dc: bool, head: u32) -> u32 {
    let table = codes + select(TABLE_WORDS, 0u, is_dc);
    var start = 0u;
    for (var bits = 1u; bits <= 16u; bits++) {
        let word = heap[table + bits - 1u];
        let end = word & 0xFFFFu;
        if head < end {
            let index = (word >> FIRST_SYMBOL_SHIFT) + ((head - start) >> (16u - bits));
            let symbol = (heap[table + 16u + index / 4u] >> (index % 4u * 8u)) & 255u;
            let value_bits = symbol & 15u;
            let ends_block = !is_dc && value_bits == 0u && symbol != 0xF0u;
            return (bits + value_bits) | (value_bits << 5u) | (select((symbol >> 4u) + 1u, 64u, ends_block) << 9u);
        }
        start = end;
    }
    return INVALID_CODE;
}

fn lookup_slot(window: u32) -> u32 {
    let slots = vec3i(vec3u(window) >> (RANGE_SHIFTS + 16u)) + (RANGE_SLOTS - (RANGE_HEADS >> RANGE_SHIFTS));
    return u32(max(slots.x, max(slots.y, slots.z)));
}

fn big_endian(word: u32) -> u32 {
    let turned = (word << 16u) | (word >> 16u);
    return ((turned & 0x00FF00FFu) << 8u) | ((turned >> 8u) & 0x00FF00FFu);
}

// Two words of a scan, and the one after them, which is loaded early to hide the wait.
//
// Callers step a word at a time, and read all symbols that start in it in an inner loop. That keeps the threads of a
// warp loading together; if each refilled at its own pace, all would wait for memory at nearly every symbol.
struct Reader {
    high: u32,
    low: u32,
    ahead: u32,
    next: u32,
}

// `next_word` must follow.
fn start_reading(data: u32, bit: u32) -> Reader {
    let at = data + bit / 32u;
    return Reader(0u, big_endian(heap[at]), heap[at + 1u], at + 2u);
}

fn next_word(reader: Reader) -> Reader {
    return Reader(reader.low, big_endian(reader.ahead), heap[reader.next], reader.next + 1u);
}

// The 32 bits from `bit` on, which must lie in the reader's high word.
fn peek(reader: Reader, bit: u32) -> u32 {
    return (reader.high << (bit & 31u)) | ((reader.low >> 1u) >> (~bit & 31u));
}

// Hands the image to libjpeg-turbo. All threads that write the status write the same value.
fn give_up(tables: Tables) {
    heap[tables.status] = 0u;
}
