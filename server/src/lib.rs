//! The Legation server: the feed, liveness and the CA, around Raft and the store.
//!
//! [`feed`] and [`liveness`] are pure, and public so that a simulation can drive them. The rest is their shell.

mod acl;
mod admin;
mod audit;
mod backup;
mod batches;
pub mod ca;
mod caller;
mod calls;
pub mod cli;
mod config;
mod controllers;
mod dialling;
mod duties;
mod federation;
pub mod feed;
mod feed_service;
mod hub;
mod lags;
mod lifetime;
mod login;
mod metrics;
mod peering;
mod presence;
mod rates;
mod replica;
mod rollout;
mod run;
mod server;
mod stamps;
#[cfg(test)]
mod testing;
mod trust;

pub use duties::liveness;
