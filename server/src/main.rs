//! The `server` binary.

/// The store and the links make many small allocations, for which it is quicker and tighter than the system's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    legation_server::cli::main()
}
