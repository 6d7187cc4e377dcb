//! Services and checks as users write them, in config files and in request bodies alike.

mod check;
mod fields;
mod files;
mod http;
mod proxy;
mod proxy_settings;
mod registration;
mod service;
mod sidecar;
mod target;
mod tenancy;
#[cfg(test)]
mod tests;
mod tls;

pub use check::{CheckDefinition, status};
pub(crate) use check::{CheckKind, DEFAULT_TIMEOUT, NODE_MAINTENANCE, Probe, Thresholds, maintenance_id};
pub use fields::token;
pub use files::Definitions;
pub(crate) use http::{HttpTarget, parse_url};
pub(crate) use registration::Registration;
pub use service::{CatalogService, ServiceDefinition, locality};
pub(crate) use sidecar::sidecar_id;
pub use target::CommandLine;
pub(crate) use target::{Endpoint, Target};
pub(crate) use tenancy::other_partition;
pub use tenancy::{tenancy, written_tenancy};
pub(crate) use tls::TlsOptions;
