//! Tests of the real binaries, a module to a topic. `e2e/run` builds the binaries and finds Envoy for them.

#![cfg(test)]

mod dns;
mod traffic;
