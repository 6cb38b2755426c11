use std::process::ExitCode;

/// Files and HTTP/2 frames are about 100 KB each. The system's allocator hands such blocks back to the
/// kernel and faults them in again; this one keeps them.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // Mesa's device-select layer looks for a display, and prints an error on machines without one.
    // SAFETY: no other thread has started yet.
    unsafe { std::env::set_var("NODEVICE_SELECT", "1") };
    feedmill::main(std::env::args_os()).into()
}
