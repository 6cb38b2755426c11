// Reads pixels as they are.

fn read_quad(job: Render, places: Places, backwards: bool) -> mat4x3f {
    let at = in_window(job, places);
    let shown = is_shown(job, at);
    let x = select(vec4i(0), at.x, shown);
    let y = select(vec4i(0), at.y, shown);
    return black_unless(shown, mat4x3f(
        source(job.source, vec2i(x[0], y[0])),
        source(job.source, vec2i(x[1], y[1])),
        source(job.source, vec2i(x[2], y[2])),
        source(job.source, vec2i(x[3], y[3])),
    ));
}
