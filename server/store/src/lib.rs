//! The deterministic state machine: commands in, replies and changed rows out.
