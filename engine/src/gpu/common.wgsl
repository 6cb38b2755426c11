// What every kernel has. A kernel's own file defines `fn run(job, group, thread)`.

@group(0) @binding(0) var<storage, read_write> heap: array<u32>;
// One `Assignment` for each workgroup of this dispatch.
@group(0) @binding(1) var<storage, read> assignments: array<Assignment>;

var<private> assignment: Assignment;

// Turns an `Address` within this workgroup's task into an index of the heap.
fn resolve(address: u32) -> u32 {
    let space = address >> SPACE_SHIFT;
    let base = select(select(assignment.output, assignment.scratch, space == SCRATCH), assignment.input, space == INPUT);
    return base + (address & ((1u << SPACE_SHIFT) - 1u));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) grid: vec3u, @builtin(local_invocation_index) thread: u32) {
    let index = id.y * grid.x + id.x;
    if index < arrayLength(&assignments) {
        let mine = assignments[index];
        assignment = mine;
        run(load_job(mine.input + mine.args), mine.group, thread);
    }
}
