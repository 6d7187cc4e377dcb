//! A node's own services and checks, and the anti-entropy that publishes them.
//!
//! Three pure parts do the thinking: the *registry* holds what is registered, the *monitor* holds each check's health,
//! and the *difference* says what the catalog lacks. [`Local`] drives them with the disk, the clock, probes and the
//! uplink.

mod definition;
mod disk;
mod error;
mod health;
mod keys;
pub mod limits;
mod local;
mod probe;
mod registry;
mod run;
mod settings;
mod state;
mod sync;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
mod tokens;

pub use definition::{CatalogService, CheckDefinition, CommandLine, Definitions, ServiceDefinition};
pub use error::{Error, OpenError};
pub use keys::{key, qualified};
pub use local::{Caller, Config, DEFAULT_SIDECAR_PORTS, Local};
pub use probe::{AnyCertificate, FetchError, Fetcher, NamedProbes, PROBE_RESULTS, Run, run as run_program};
pub use settings::{CheckSettings, Scripts};
pub use state::LocalState;

/// Decoders for the parts that definitions share with other requests.
pub mod decode {
    pub use crate::definition::{locality, status, tenancy, token, written_tenancy};
}
