//! The other clusters whose certificates a proxy trusts.

use std::collections::BTreeMap;
use std::sync::Arc;

use legation_proto::PeerIdentity;

/// By the folded names of their peerings.
pub type Peers = BTreeMap<String, Arc<Peer>>;

/// A partition of another cluster.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Peer {
    /// What its certificates name.
    pub identity: PeerIdentity,
    /// Who signs them.
    pub root_pems: Vec<String>,
}
