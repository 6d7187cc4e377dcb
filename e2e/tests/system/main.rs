//! Tests of the real binaries, a module to a topic. `e2e/run` builds the binaries and finds Envoy for them.

#![cfg(test)]

mod api;
mod bad_input;
mod command_line;
mod configuration;
mod connections;
mod demo;
mod dns;
mod envoy;
mod link;
mod prometheus;
mod sidecar;
mod reload;
mod resolvers;
mod traffic;
