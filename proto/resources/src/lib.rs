//! Every type of resource: its message, its hooks and its line in the registry.
//!
//! A module is a group. The type `acl.v1.Token` is the message `legation.acl.v1.Token`, and [`acl::Token`] here.

/// Brings a package's messages into the module that calls it.
macro_rules! messages {
    ($package:literal) => {
        #[allow(missing_docs, clippy::all)]
        mod generated {
            include!(concat!(env!("OUT_DIR"), "/legation.", $package, ".rs"));
        }
        pub use generated::*;
    };
}

pub mod acl;
pub mod catalog;
pub mod discovery;
pub mod federation;
pub mod link;
pub mod mesh;
pub mod peering;
mod registry;
pub mod tenancy;

pub use registry::{Hooks, REGISTRY, hooks_of};

/// An encoded `FileDescriptorSet` with every type's message, and all that those use.
pub const DESCRIPTOR_SET: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
