//! What the addresses that an application dials stand for, to a transparent proxy.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use legation_proto::Tenancy;

/// Each address that leads into the mesh.
pub type Addresses = BTreeMap<Ipv4Addr, Arc<Callee>>;

/// Who is called at an address.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Callee {
    /// Its tenancy, in canonical form. It names a peer if that is where the service is.
    pub tenancy: Option<Tenancy>,
    /// Its name, folded.
    pub service: String,
    /// The public port of the one instance at that very address. With none, it is the upstream of that name.
    pub direct_port: Option<u16>,
}
