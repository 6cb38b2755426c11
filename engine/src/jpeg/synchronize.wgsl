// Finds the state in which each piece is entered, by self-synchronisation (Weißenberger and Schmidt, arXiv 2111.09219).
//
// Every piece is first decoded from a guess. A wrong guess usually falls into step with the true decoder within a few
// blocks, so most exits are right. Then each piece whose predecessor's exit differs from its entry is decoded again,
// until none is left. Nothing here is trusted: `index.wgsl` checks the outcome.

// Keeps a thread within the loop iterations that lavapipe allows, and bounds the wait for a scan that never settles.
const ROUNDS = 100u;
const UNDECODED = 0xFFFFFFFFu;

var<workgroup> bounds: array<vec2u, THREADS>;
var<workgroup> entries: array<u32, THREADS>;
var<workgroup> exits: array<u32, THREADS>;
var<workgroup> counts: array<u32, THREADS>;
// The pieces to decode in this round. Packing them into the first threads lets the other warps rest.
var<workgroup> stale: array<u32, THREADS>;
var<workgroup> stale_count: atomic<u32>;

var<private> blocks: u32;

fn visit(job: Scan, decoder: Decoder, entry: u32, window: u32) -> bool {
    blocks += u32(decoder.coefficient == 0u);
    return true;
}

fn decode(job: Scan, piece: u32) {
    let end = bounds[piece].y;
    blocks = 0u;
    exits[piece] = exit_state(walk(job, bounds[piece].x, end, entries[piece]), end);
    counts[piece] = blocks;
}

fn run(job: Scan, group: u32, thread: u32) {
    let index = group * THREADS + thread;
    let exists = index < job.piece_count;
    let piece = find_piece(job, min(index, job.piece_count - 1u));
    bounds[thread] = vec2u(piece.start, piece.end);
    entries[thread] = UNDECODED;
    exits[thread] = 0u;
    // The previous workgroup may be changing its last exit just now. Either value will do.
    var before_group = 0u;
    if RESUMES && exists {
        entries[thread] = heap[job.entries + index];
        exits[thread] = heap[job.exits + index];
        counts[thread] = heap[job.counts + index];
        if thread == 0u && group > 0u {
            before_group = heap[job.exits + index - 1u];
        }
    }

    var round = 0u;
    for (; round < ROUNDS; round++) {
        if thread == 0u {
            atomicStore(&stale_count, 0u);
        }
        workgroupBarrier();
        let inherited = select(exits[max(thread, 1u) - 1u], before_group, thread == 0u);
        let entry = select(inherited, 0u, piece.starts_segment);
        if exists && entry != entries[thread] {
            entries[thread] = entry;
            stale[atomicAdd(&stale_count, 1u)] = thread;
        }
        let count = workgroupUniformLoad(&stale_count);
        if count == 0u {
            break;
        }
        if round == 0u {
            load_lookup(job, thread);
            workgroupBarrier();
        }
        if thread < count {
            decode(job, stale[thread]);
        }
    }

    workgroupBarrier();
    if exists && round > 0u {
        heap[job.starts + index] = piece.start | select(0u, STARTS_SEGMENT, piece.starts_segment);
        heap[job.entries + index] = entries[thread];
        heap[job.exits + index] = exits[thread];
        heap[job.counts + index] = counts[thread];
    }
}
