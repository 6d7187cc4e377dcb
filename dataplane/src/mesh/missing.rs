//! Why a proxy has no configuration yet.

/// A part of a proxy's configuration that the dataplane lacks.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Missing {
    #[error("waiting for the proxy to be registered")]
    Registration,
    #[error("waiting for the permissions of the proxy's token")]
    Permissions,
    #[error("the proxy's token is refused, so Envoy keeps what it has: {0}. Give it one with its service identity")]
    Refused(String),
    #[error("waiting for an unexpired leaf certificate")]
    Leaf,
    #[error("waiting for the CA's roots")]
    Roots,
    #[error("waiting for the intentions")]
    Intentions,
    #[error("waiting for the service's and the mesh's defaults")]
    Defaults,
    #[error("waiting for the upstreams that intentions allow")]
    Upstreams,
    #[error("waiting for the entries and queries that steer the upstreams")]
    Chains,
    #[error("waiting for the upstreams' instances")]
    Instances,
    #[error("waiting for the gateway's entry")]
    Entry,
    #[error("waiting for the services behind the gateway")]
    Linked,
    #[error("waiting for a leaf certificate that names the gateway's hosts")]
    OtherLeaves,
    #[error("waiting for what is known of other clusters")]
    Peers,
}
