//! The mesh's configuration.

pub mod chain;
pub mod defaults;
pub mod exports;
pub mod extensions;
pub mod gateways;
pub mod intentions;
pub mod jwt;
pub mod proxy;
pub mod request;
pub mod routing;
mod service_id;

messages!("mesh.v1");
