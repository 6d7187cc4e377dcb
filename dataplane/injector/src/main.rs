//! The `injector` binary.

fn main() -> std::process::ExitCode {
    legation_host::abort_on_panic();
    legation_injector::main()
}
