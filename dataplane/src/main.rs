//! The `dataplane` binary.

fn main() -> std::process::ExitCode {
    legation_dataplane::main()
}
