//! All that is known of one proxy at one moment.

use std::ops::{Deref, DerefMut};

use legation_proto::ExposePath;

use crate::{Addresses, Admission, ApiGateway, Base, IngressGateway, MeshGateway, TerminatingGateway};

/// The whole configuration of a proxy, by its kind. There is no way to make a partial one.
#[derive(Clone, Debug, PartialEq)]
pub enum ConfigSnapshot {
    /// A sidecar.
    ConnectProxy(ConnectProxy),
    /// A way into the mesh that lists its services.
    IngressGateway(IngressGateway),
    /// A way into the mesh that routes are bound to.
    ApiGateway(ApiGateway),
    /// A way out of the mesh.
    TerminatingGateway(TerminatingGateway),
    /// A way between clusters.
    MeshGateway(MeshGateway),
}

impl Deref for ConfigSnapshot {
    type Target = Base;

    fn deref(&self) -> &Base {
        match self {
            Self::ConnectProxy(ConnectProxy { base, .. })
            | Self::IngressGateway(IngressGateway { base, .. })
            | Self::ApiGateway(ApiGateway { base, .. })
            | Self::TerminatingGateway(TerminatingGateway { base, .. })
            | Self::MeshGateway(MeshGateway { base, .. }) => base,
        }
    }
}

impl DerefMut for ConfigSnapshot {
    fn deref_mut(&mut self) -> &mut Base {
        match self {
            Self::ConnectProxy(ConnectProxy { base, .. })
            | Self::IngressGateway(IngressGateway { base, .. })
            | Self::ApiGateway(ApiGateway { base, .. })
            | Self::TerminatingGateway(TerminatingGateway { base, .. })
            | Self::MeshGateway(MeshGateway { base, .. }) => base,
        }
    }
}

/// The configuration of a sidecar.
#[derive(Clone, Debug, PartialEq)]
pub struct ConnectProxy {
    /// What every proxy has.
    pub base: Base,
    /// Who may call its application.
    pub admission: Admission,
    /// The paths by which the dataplane checks the application, as [`Settings::expose`](crate::Settings::expose) may ask.
    pub exposed_checks: Vec<ExposePath>,
    /// If it is transparent, the addresses that lead into the mesh.
    pub addresses: Addresses,
}

impl ConnectProxy {
    /// One that exposes no check, and knows no address.
    pub fn new(base: Base, admission: Admission) -> Self {
        Self { base, admission, exposed_checks: Vec::new(), addresses: Addresses::new() }
    }
}

impl Deref for ConnectProxy {
    type Target = Base;

    fn deref(&self) -> &Base {
        &self.base
    }
}

impl DerefMut for ConnectProxy {
    fn deref_mut(&mut self) -> &mut Base {
        &mut self.base
    }
}
