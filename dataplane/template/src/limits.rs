//! What a template may take. docs/limits.md lists these.

use std::time::Duration;

/// A template's source, any other file, or an answer from a URL or Vault.
pub(crate) const INPUT_BYTES: usize = 16 << 20;
pub(crate) const OUTPUT_BYTES: usize = 128 << 20;
/// What one template remembers, as JSON.
pub(crate) const STATE_BYTES: usize = 16 << 20;
/// The sources of one rendering.
pub(crate) const SOURCES: usize = 16 * 1024;
/// Those of them that are not the dataplane's own, each of which takes requests or reads at intervals.
pub(crate) const OUTSIDE_SOURCES: usize = 512;
/// A source's name, with all that is sent for it.
pub(crate) const NAME_BYTES: usize = 32 * 1024;
pub(crate) const RENDER_STRING_DEPTH: usize = 8;
pub(crate) const WORKER_BYTES: u64 = 2 << 30;
/// For the few operations that fuel does not count, such as comparing two huge values.
pub(crate) const RENDERING_TIME: Duration = Duration::from_secs(60);
pub(crate) const REQUEST_TIME: Duration = Duration::from_secs(10);
pub(crate) const SHORTEST_REFRESH: Duration = Duration::from_secs(1);
/// Any wait, timeout or period, so that no sum of times overflows.
pub(crate) const LONGEST_TIME: Duration = Duration::from_hours(24 * 365);
