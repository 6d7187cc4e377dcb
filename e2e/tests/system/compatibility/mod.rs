//! Holds the source tree to what earlier releases have promised, as `docs/upgrades.md` describes. No binary is run.

mod coverage;
mod protobuf;
mod record;
mod tree;
