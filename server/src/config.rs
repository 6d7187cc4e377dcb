//! What the settings come to.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use legation_host::Statsd;
use legation_link::ClusterKey;
use legation_proto::AclMode;

use crate::{backup::schedule::Schedule, federation, rates::Rates};

/// Everything that a server is started with.
#[derive(Debug)]
pub(crate) struct Config {
    pub(crate) consensus: legation_consensus::Config,
    pub(crate) federation: Option<federation::Config>,
    pub(crate) listen: SocketAddr,
    pub(crate) admin: Option<SocketAddr>,
    pub(crate) statsd: Statsd,
    pub(crate) key: ClusterKey,
    /// Whether anyone on this machine may enrol.
    pub(crate) dev: bool,
    pub(crate) link_cert_ttl: Duration,
    pub(crate) acl: AclMode,
    pub(crate) rates: Rates,
    pub(crate) audit_log: Option<PathBuf>,
    pub(crate) leaf_ttl: Duration,
    pub(crate) reap_after: Duration,
    pub(crate) backups: Option<Schedule>,
    /// The backup that a new cluster starts from.
    pub(crate) bootstrap_from: Option<PathBuf>,
}
