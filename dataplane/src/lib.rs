//! The Legation dataplane: Consul's HTTP API and DNS, and an Envoy's control plane.

mod admin;
mod cli;
mod config;
mod dns;
pub mod http;
mod json;
mod login;
pub mod mesh;
mod near;
mod plain_http;
mod prepared;
mod resource_service;
mod run;
pub mod token_store;

pub use cli::main;
