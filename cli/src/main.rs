use std::process::ExitCode;

/// Files and HTTP/2 frames are about 100 KB each. The system's allocator hands such blocks back to the
/// kernel and faults them in again; this one keeps them.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    feedmill::main(std::env::args_os()).into()
}
