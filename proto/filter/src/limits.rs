//! What keeps an expression cheap to read and to evaluate.

/// The longest expression.
pub const MAX_BYTES: usize = 32 * 1024;
/// How deeply parentheses, `not`, `any` and `all` may nest. Chains of `and` and `or` are flat.
pub const MAX_DEPTH: usize = 64;
/// The names in one selector.
pub(crate) const MAX_SEGMENTS: usize = 32;
/// Nested loops over unrelated lists multiply their work. A loop over part of the enclosing item does not count.
pub(crate) const MAX_UNRELATED_LOOPS: usize = 2;
/// The regular expressions in one filter.
pub(crate) const MAX_PATTERNS: usize = 64;
/// The size of one, compiled.
pub(crate) const PATTERN_BYTES: usize = 128 * 1024;
/// Matching takes memory for each capturing group in each state.
pub(crate) const PATTERN_GROUPS: usize = 16;
