//! How much one node may hold.

/// The services of a node, sidecars included.
pub const SERVICES: usize = 10_000;
/// The checks of a node.
pub const CHECKS: usize = 20_000;
/// One service, or the name, notes or request body of one check, in bytes. Several fit one change.
pub const DEFINITION_BYTES: usize = 128 * 1024;
/// A check's output, in bytes. The rest is cut.
pub const OUTPUT_BYTES: usize = 4 * 1024;
