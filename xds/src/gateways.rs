//! The configurations of the four kinds of gateway.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use legation_proto::Protocol;
use legation_resources::mesh::chain::{Resolution, ServiceId};
use legation_resources::mesh::{self, BoundApiGateway, JwtProvider};

use crate::{Admission, Base, Endpoint, KeyPair};

/// An ingress gateway. Each service that it leads to is one of its upstreams.
#[derive(Clone, Debug, PartialEq)]
pub struct IngressGateway {
    /// What every proxy has.
    pub base: Base,
    /// Its listeners.
    pub entry: mesh::IngressGateway,
    /// The services on each port, with `*` spelt out.
    pub services: BTreeMap<u32, Vec<ServiceId>>,
}

/// An API gateway. Each service that a route leads to is one of its upstreams.
#[derive(Clone, Debug, PartialEq)]
pub struct ApiGateway {
    /// What every proxy has.
    pub base: Base,
    /// Its listeners and their routes. No certificate is in a file any more.
    pub bound: BoundApiGateway,
    /// Those whose JWTs it asks for, by their folded names.
    pub providers: BTreeMap<String, JwtProvider>,
}

/// A terminating gateway.
#[derive(Clone, Debug, PartialEq)]
pub struct TerminatingGateway {
    /// What every proxy has.
    pub base: Base,
    /// The services that it answers for.
    pub services: BTreeMap<ServiceId, Linked>,
}

/// A service outside the mesh.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Linked {
    /// What it speaks.
    pub protocol: Protocol,
    /// The service's own, which callers expect.
    pub leaf: KeyPair,
    /// Who may call it.
    pub admission: Admission,
    /// With none, it is called in plain text.
    pub tls: Option<Origination>,
    /// Whether a request names the host that it is sent to, where that has a name.
    pub rewrites_host: bool,
    /// Never zero.
    pub connect_timeout: Duration,
    /// How an instance is picked.
    pub resolution: Resolution,
    /// Its instances, by subset. The empty name stands for them all.
    pub subsets: BTreeMap<String, Arc<Vec<Endpoint>>>,
}

/// How a gateway calls a service over TLS.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Origination {
    /// Who signs the service's certificate.
    pub roots_pem: String,
    /// What the gateway shows.
    pub client: Option<KeyPair>,
    /// What it asks for, and what the service's certificate must name. If empty, that is the one hostname that it dials.
    pub server_name: String,
}

/// A mesh gateway.
#[derive(Clone, Debug, PartialEq)]
pub struct MeshGateway {
    /// What every proxy has.
    pub base: Base,
    /// The services and servers of its own datacenter, by the server names that callers ask for.
    pub inward: BTreeMap<String, Arc<Vec<Endpoint>>>,
    /// The gateways of other datacenters, partitions and peers, by the wildcard that covers their server names.
    pub outward: BTreeMap<String, Arc<Vec<Endpoint>>>,
}
