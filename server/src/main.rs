//! The `server` binary.

fn main() -> std::process::ExitCode {
    legation_server::cli::main()
}
