//! What keeps an expression cheap to read and to evaluate.

/// The longest expression.
pub const MAX_BYTES: usize = 32 * 1024;
/// How deeply parentheses, `not`, `any` and `all` may nest. Chains of `and` and `or` are flat.
pub const MAX_DEPTH: usize = 64;
/// The names in one selector.
pub(crate) const MAX_SEGMENTS: usize = 32;
/// The comparisons that one row may take, where every list has [`ASSUMED_ITEMS`].
pub(crate) const MAX_COST: u64 = 50_000;
/// A loop or a search through a list multiplies the work by this, unless the list is part of the enclosing loop's item.
pub(crate) const ASSUMED_ITEMS: u64 = 64;
/// How many comparisons a regular expression counts as.
pub(crate) const PATTERN_COST: u64 = 8;
/// The regular expressions in one filter.
pub(crate) const MAX_PATTERNS: usize = 64;
/// The size of one, compiled.
pub(crate) const PATTERN_BYTES: usize = 128 * 1024;
/// Matching takes memory for each capturing group in each state.
pub(crate) const PATTERN_GROUPS: usize = 16;
