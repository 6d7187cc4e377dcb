//! The messages, names and validation that servers and dataplanes share.
//!
//! The protobuf messages in `legation/v1` are the domain model: one type goes over the link, into the log and
//! through the store. This crate adds their constructors and their rules.

pub mod acl;
mod catalog;
mod change;
mod codec;
pub mod limits;
mod login;
pub mod names;
mod problems;
mod protocol;
mod queries;
mod redacted;
mod refusal;
mod resources;
mod rollout;
mod rows;
mod tenancy;
mod validate;
mod virtual_ips;

#[allow(missing_docs, clippy::all)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/legation.v1.rs"));
}

pub use catalog::{LIVENESS_CHECK, OVERALL_CHECK};
pub use generated::*;
pub use problems::Problems;
pub use resources::{Fate, Reference, ResourceType, Resources};
pub use rows::RowType;
pub use tenancy::Scope;
pub use validate::Validate;
