//! Seeded mutation fuzzing of the parsers that read users' input.
//!
//! The ordinary tests run it briefly. For longer, or on other inputs:
//!
//! ```text
//! FUZZ_ROUNDS=1000000 FUZZ_SEED=2 cargo test -p legation-fuzz
//! ```

#![cfg(test)]

mod fuzzer;
mod parsers;
