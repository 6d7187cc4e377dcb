//! Consul's HTTP API.
//!
//! `server` accepts connections, `connection` speaks HTTP on each, and `routes` picks a handler, one file of `api` for
//! each area. A handler takes a `Request`, goes to the cluster through `read` or `write`, and makes a `Reply` out of
//! the types in `crate::json`.

mod api;
mod body;
mod connection;
mod cross_site;
mod door;
mod error;
mod filter;
mod guard;
mod gzip;
mod limits;
mod listener;
mod metrics;
mod near;
mod options;
mod paced;
mod params;
mod patience;
mod presented;
mod read;
mod reply;
mod request;
mod routes;
mod selection;
mod server;
mod tenancy;
mod tls;
mod upload;
mod within;
mod write;

use std::{net::SocketAddr, sync::Arc};

use legation_host::Readiness;
use legation_local::Local;
use legation_uplink::{Tokens, Uplink};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

pub use self::{
    api::event::Inbox,
    guard::Guard,
    listener::{Listener, Socket, SocketAccess, SocketFile},
    options::{LiveOptions, Options},
    server::serve,
    tls::{Tls, TlsError, TlsFiles},
};
pub(crate) use self::{api::telemetry::own_metrics, metrics::measure};
pub(crate) use self::{request::token_in, within::Within};
use crate::{
    mesh::{Envoys, Leaves},
    token_store::TokenStore,
};

/// Asks for a reload, and takes its warnings, or why it failed.
pub type ReloadRequest = oneshot::Sender<Result<Vec<String>, String>>;

/// The parts of a dataplane that the API reads and changes.
#[derive(Clone)]
pub struct Context {
    /// The cluster, as the anonymous token sees it. What a request reads goes by the request's own handle.
    pub uplink: Uplink,
    /// The dataplane's own ACL tokens.
    pub tokens: Tokens,
    /// Where they are changed.
    pub token_store: Arc<TokenStore>,
    /// Whether ACLs are taken to be off until a server says otherwise.
    pub acls_presumed_off: bool,
    /// This node, with its services and checks.
    pub local: Local,
    /// The mesh's certificates.
    pub leaves: Leaves,
    /// The Envoys that xDS serves.
    pub envoys: Envoys,
    /// The datacenter, if it was configured. Otherwise the servers say which it is.
    pub datacenter: Option<String>,
    /// Where xDS is served, if it is.
    pub xds: Option<SocketAddr>,
    /// Whether the UI is on.
    pub serves_ui: bool,
    /// What `GET /ready` reports.
    pub readiness: Readiness,
    /// Which events were meant for this node.
    pub events: Inbox,
    /// Cancelled when a client asks the dataplane to stop.
    pub leave: CancellationToken,
    /// Where to ask for a reload.
    pub reloads: mpsc::Sender<ReloadRequest>,
}
