//! How much one node may hold.

/// The services of a node, sidecars included.
pub const SERVICES: usize = 10_000;
/// The checks of a node.
pub const CHECKS: usize = 20_000;
/// One service, or the name, notes, command line or request body of one check, in bytes. Several fit one change.
pub const DEFINITION_BYTES: usize = 128 * 1024;
/// The most that a check's output can be allowed, in bytes.
pub const OUTPUT_BYTES: usize = 128 * 1024;
/// The reason for maintenance, in bytes. The rest is cut.
pub const REASON_BYTES: usize = 4 * 1024;
