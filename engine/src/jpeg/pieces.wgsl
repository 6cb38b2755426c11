// A scan cut into pieces of equal length, one for each thread. A piece owns the symbols that start in it.

const STARTS_SEGMENT = 1u << 31u;

var<workgroup> lookup: array<u32, 3u * LOOKUP_SLOTS>;

// A barrier must follow.
fn load_lookup(job: Scan, thread: u32) {
    for (var slot = thread; slot < job.table_count * LOOKUP_SLOTS; slot += THREADS) {
        lookup[slot] = heap[job.tables.lookup + slot];
    }
}

struct Piece {
    segment: u32,
    starts_segment: bool,
    ends_segment: bool,
    // In bits from the start of the scan.
    start: u32,
    end: u32,
    segment_end: u32,
}

fn find_piece(job: Scan, piece: u32) -> Piece {
    var segment = 0u;
    var after = job.segment_count;
    while after - segment > 1u {
        let middle = (segment + after) / 2u;
        if heap[job.segments + 2u * middle] <= piece {
            segment = middle;
        } else {
            after = middle;
        }
    }
    let at = job.segments + 2u * segment;
    let start = heap[at + 1u] + (piece - heap[at]) * PIECE_BITS;
    let segment_end = heap[at + 3u];
    return Piece(segment, piece == heap[at], piece + 1u == heap[at + 2u], start, min(start + PIECE_BITS, segment_end), segment_end);
}

struct Decoder {
    bit: u32,
    // 0 where a block starts.
    coefficient: u32,
    // The block's place in the period of the tables.
    phase: u32,
}

// A decoder's *state* between two pieces is one word. A segment starts in state 0.
fn exit_state(decoder: Decoder, end: u32) -> u32 {
    return (decoder.bit - end) | (decoder.coefficient << 8u) | (decoder.phase << 16u);
}

fn state_coefficient(state: u32) -> u32 {
    return (state >> 8u) & 255u;
}

// Shows each symbol that starts before `end` to the kernel's `visit`, and stops early if that returns false.
fn walk(job: Scan, start: u32, end: u32, state: u32) -> Decoder {
    var decoder = Decoder(start + (state & 255u), state_coefficient(state), state >> 16u);
    var reader = start_reading(job.data, decoder.bit);
    var stop = end;
    while decoder.bit < stop {
        reader = next_word(reader);
        var word_stop = min((decoder.bit | 31u) + 1u, stop);
        while decoder.bit < word_stop {
            let pair = (job.block_tables >> (2u * decoder.phase)) & 3u;
            let is_dc = decoder.coefficient == 0u;
            let window = peek(reader, decoder.bit);
            var entry = (lookup[pair * LOOKUP_SLOTS + lookup_slot(window)] >> select(16u, 0u, is_dc)) & 0xFFFFu;
            if entry == NOT_LOOKED_UP {
                entry = search(job.tables.codes + pair * 2u * TABLE_WORDS, is_dc, window >> 16u);
            }
            if visit(job, decoder, entry, window) {
                let coefficient = decoder.coefficient + entry_advance(entry);
                let next_phase = select(decoder.phase + 1u, 0u, decoder.phase + 1u == job.period);
                decoder.bit += entry_bits(entry);
                decoder.phase = select(decoder.phase, next_phase, coefficient >= 64u);
                decoder.coefficient = select(coefficient, 0u, coefficient >= 64u);
            } else {
                word_stop = 0u;
                stop = 0u;
            }
        }
    }
    return decoder;
}
