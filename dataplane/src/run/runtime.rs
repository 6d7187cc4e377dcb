//! The threads of a process.

use super::error::RunError;

/// Fixed, so that a sidecar's memory does not grow with its machine's cores.
const WORKER_THREADS: usize = 2;
/// For the disk and name lookups. They are started on demand, and end when idle.
const BLOCKING_THREADS: usize = 32;

/// Runs a process's whole life on this thread, and gives the code to exit with.
pub(super) fn block_on(life: impl Future<Output = Result<u8, RunError>>) -> Result<u8, RunError> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(WORKER_THREADS)
        .max_blocking_threads(BLOCKING_THREADS)
        .enable_all()
        .build()
        .map_err(RunError::System)?;
    let outcome = runtime.block_on(life);
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome
}
