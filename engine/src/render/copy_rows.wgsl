// Reads pixels as they are, where each quad is four neighbours in the source too.

fn read_quad(job: Render, places: Places, backwards: bool) -> mat4x3f {
    let at = in_window(job, places);
    let quad = source_quad(job.source, index_of(job.source, vec2i(select(at.x[0], at.x[3], backwards), at.y[0])));
    if backwards {
        return mat4x3f(quad[3], quad[2], quad[1], quad[0]);
    }
    return quad;
}
