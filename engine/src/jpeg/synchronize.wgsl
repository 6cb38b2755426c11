// Finds the state in which each piece is entered, by self-synchronisation (Weißenberger and Schmidt, arXiv 2111.09219).
//
// Every piece is first decoded from a guess. A wrong guess usually falls into step with the true decoder within a few
// blocks, so most exits are right. Then each piece whose predecessor's exit differs from its entry is decoded again,
// until none is left. Nothing here is trusted: `index.wgsl` checks the outcome.
//
// The slowest image sets a dispatch's time. So a piece remembers its last four decodes, and a correction that meets one
// of them runs on without decoding; and workgroups hand corrections to each other while they run.

// These keep a thread within the loop iterations that lavapipe allows, and bound the wait for a scan that never settles.
const MOST_DECODES = 100u;
const MOST_ROUNDS = 4096u;
const UNDECODED = 0xFFFFFFFFu;
const ONE_RECALLED = 1u << 16u;

@group(0) @binding(2) var<storage, read_write> atomic_heap: array<atomic<u32>>;

var<workgroup> bounds: array<vec2u, THREADS>;
var<workgroup> entries: array<u32, THREADS>;
var<workgroup> exits: array<u32, THREADS>;
var<workgroup> counts: array<u32, THREADS>;
// The pieces to decode in this round. Packing them into the first threads lets the other warps rest.
var<workgroup> stale: array<u32, THREADS>;
// How many those are, and above that how many pieces recalled their exit.
var<workgroup> tally: atomic<u32>;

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

fn recall(remembered: vec4u, matches: vec4<bool>) -> u32 {
    return dot(remembered, vec4u(matches));
}

fn run(job: Scan, group: u32, thread: u32) {
    let index = group * THREADS + thread;
    let exists = index < job.piece_count;
    let piece = find_piece(job, min(index, job.piece_count - 1u));
    bounds[thread] = vec2u(piece.start, piece.end);
    exits[thread] = 0u;
    var entered = UNDECODED;
    if RESUMES && exists {
        entered = heap[job.entries + index];
        exits[thread] = heap[job.exits + index];
        counts[thread] = heap[job.counts + index];
    }
    var known_entries = vec4u(UNDECODED);
    var known_exits = vec4u();
    var known_counts = vec4u();

    var before_group = 0u;
    var looks_back = true;
    var decodes = 0u;
    for (var round = 0u; round < MOST_ROUNDS && decodes < MOST_DECODES; round++) {
        if thread == 0u {
            atomicStore(&tally, 0u);
            if looks_back {
                before_group = atomicLoad(&atomic_heap[job.handovers + group]);
            }
        }
        workgroupBarrier();
        let inherited = select(exits[max(thread, 1u) - 1u], before_group, thread == 0u);
        let entry = select(inherited, 0u, piece.starts_segment);
        let matches = known_entries == vec4u(entry);
        let is_stale = exists && entry != entered && !any(matches);
        if is_stale {
            entries[thread] = entry;
            stale[atomicAdd(&tally, 1u) % ONE_RECALLED] = thread;
        } else if exists && entry != entered {
            // The next thread may read either exit, since another round follows.
            entered = entry;
            exits[thread] = recall(known_exits, matches);
            counts[thread] = recall(known_counts, matches);
            atomicAdd(&tally, ONE_RECALLED);
        }
        let count = workgroupUniformLoad(&tally);
        looks_back = count < ONE_RECALLED;
        if count >= ONE_RECALLED {
            continue;
        }
        if count == 0u {
            break;
        }

        if decodes == 0u {
            load_lookup(job, thread);
            workgroupBarrier();
        }
        decodes++;
        if thread < count {
            decode(job, stale[thread]);
        }
        workgroupBarrier();
        if is_stale {
            entered = entry;
            known_entries = vec4u(entry, known_entries.xyz);
            known_exits = vec4u(exits[thread], known_exits.xyz);
            known_counts = vec4u(counts[thread], known_counts.xyz);
        }
        hand_over(job, group, thread);
    }

    if exists && decodes > 0u {
        hand_over(job, group, thread);
        heap[job.starts + index] = piece.start | select(0u, STARTS_SEGMENT, piece.starts_segment);
        heap[job.entries + index] = entered;
        heap[job.exits + index] = exits[thread];
        heap[job.counts + index] = counts[thread];
    }
}

fn hand_over(job: Scan, group: u32, thread: u32) {
    if thread == THREADS - 1u {
        atomicStore(&atomic_heap[job.handovers + group + 1u], exits[thread]);
    }
}
