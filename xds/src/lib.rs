//! Turns a proxy's configuration into Envoy resources, and serves them over delta ADS.
//!
//! A [`ConfigSnapshot`] holds all that is known of one proxy. A pure function makes resources of it, a session with no
//! sockets works out what Envoy lacks, and [`serve`] puts the two behind gRPC. No Envoy type leaves this crate.

mod addresses;
mod base;
mod bootstrap;
mod destination;
mod difference;
mod gateways;
mod generate;
mod peers;
mod report;
mod resources;
mod retry;
mod server;
mod session;
mod settings;
mod sidecar;
mod snapshot;
mod upstream;
mod values;

pub use addresses::{Addresses, Callee};
pub use base::{Admission, Base, Identity, KeyPair};
pub use bootstrap::Bootstrap;
pub use destination::{Destination, Outside};
pub use difference::{Difference, Fate};
pub use gateways::{ApiGateway, IngressGateway, Linked, MeshGateway, Origination, TerminatingGateway};
pub use generate::{INBOUND_STAT_PREFIX, OUTBOUND_STAT_PREFIX};
pub use peers::{Peer, Peers};
pub use report::{Rejection, Report, Uptake};
pub use resources::Kind;
pub use server::{Caller, Proxies, Refusal, ServeError, serve};
pub use settings::Settings;
pub use sidecar::Sidecar;
pub use snapshot::{ConfigSnapshot, ConnectProxy};
pub use upstream::{Endpoint, Nearness, Upstream};
