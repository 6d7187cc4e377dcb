//! Legation on Kubernetes: sidecars for pods, config entries from custom resources, and a cluster's first set-up.
//!
//! It is a binary of its own, so that no sidecar carries a Kubernetes client.

mod api;
mod cli;
mod error;
mod inject;
mod manifests;
mod secrets;
mod setup;
mod sync;
mod webhook;

pub use cli::main;
