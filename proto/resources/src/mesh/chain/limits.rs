//! How large a chain may grow.

/// The entries that one chain reads.
pub(super) const MAX_ENTRIES: usize = 4096;

/// The redirects, or the splitters, that follow one another.
pub(super) const MAX_STEPS: usize = 32;

/// Roughly what compiling may copy. Splits multiply, so a few small entries could otherwise fill a proxy's memory.
pub(super) const MAX_BYTES: usize = 4 << 20;
