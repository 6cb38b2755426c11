// What a routine reads its list with.

var<private> list_start: u32;
var<private> list_length: u32;

fn list(index: u32) -> f32 {
    return bitcast<f32>(heap[list_start + min(index, list_length - 1u)]);
}

fn enter_call(at: u32) -> Call {
    let call = load_Call(at);
    list_start = call.list;
    list_length = call.list_length;
    return call;
}
