//! Queries in their one canonical form, so that equal questions share a view and a subscription.

use std::net::IpAddr;

use crate::{All, InstancesQuery, Query, ResourceQuery, ResourceType, names::fold, query::Kind};

impl Query {
    /// A query in the default tenancy.
    pub fn new(kind: Kind) -> Self {
        Self { tenancy: None, kind: Some(kind) }.canonical()
    }

    /// A service's instances, with their checks.
    pub fn health(service: &str) -> Self {
        Self::new(Kind::Instances(InstancesQuery { service: service.into(), mesh: false, with_checks: true }))
    }

    /// The instances that take a service's mesh traffic, with their checks.
    pub fn mesh_health(service: &str) -> Self {
        Self::new(Kind::Instances(InstancesQuery { service: service.into(), mesh: true, with_checks: true }))
    }

    /// A partition's mesh gateways, with their checks.
    pub fn mesh_gateways() -> Self {
        Self::new(Kind::MeshGateways(All {}))
    }

    /// Whether it is about the catalog, of which a peer may have exported a part.
    pub fn is_of_catalog(&self) -> bool {
        use Kind::*;
        self.kind.as_ref().is_some_and(|kind| {
            matches!(kind, Nodes(_) | NodeWithId(_) | NodeContents(_) | NodeServices(_) | NodeChecks(_) | NodeSuffix(_))
                || matches!(kind, ServiceNames(_) | Instances(_) | AllInstances(_) | VirtualIp(_) | IngressOf(_))
                || matches!(kind, ServiceChecks(_) | AllChecks(_) | ChecksWithStatus(_) | ChecksWithNodes(_))
        })
    }

    /// The nodes and services at an address.
    pub fn at_address(ip: IpAddr) -> Self {
        Self::new(Kind::AtAddress(ip.to_string()))
    }

    /// Every intention that the asker may read.
    pub fn intentions() -> Self {
        Self::new(Kind::Intentions(All {}))
    }

    /// What the asker may do.
    pub fn permissions() -> Self {
        Self::new(Kind::Permissions(All {}))
    }

    /// One resource of a type, by its name or alias.
    pub fn resource<T: ResourceType>(name: &str) -> Self {
        Self::new(Kind::Resource(ResourceQuery { type_name: T::TYPE_NAME.into(), name: name.into() }))
    }

    /// Every resource of a type.
    pub fn resources<T: ResourceType>() -> Self {
        Self::new(Kind::Resources(T::TYPE_NAME.into()))
    }

    /// The routers, splitters, resolvers and defaults that a service's discovery chain is compiled from.
    pub fn chain_entries(service: &str) -> Self {
        Self::new(Kind::ChainEntries(service.into()))
    }

    /// The resources whose owner has this uid, in any tenancy.
    pub fn owned_by(uid: &str) -> Self {
        Self::new(Kind::OwnedBy(uid.into()))
    }

    /// The same question with its names folded, and no more of its tenancy than counts.
    pub fn canonical(mut self) -> Self {
        self.tenancy = self.scope().clip(self.tenancy.as_ref());
        if let Some(name) = self.kind.as_mut().and_then(caseless_name) {
            *name = fold(name);
        }
        self
    }
}

fn caseless_name(kind: &mut Kind) -> Option<&mut String> {
    match kind {
        Kind::NodeWithId(name)
        | Kind::NodeContents(name)
        | Kind::NodeServices(name)
        | Kind::NodeChecks(name)
        | Kind::NodeSuffix(name)
        | Kind::AtAddress(name)
        | Kind::Instances(InstancesQuery { service: name, .. })
        | Kind::ServiceChecks(name)
        | Kind::VirtualIp(name)
        | Kind::UpstreamsOf(name)
        | Kind::GatewayServices(name)
        | Kind::IngressOf(name)
        | Kind::Session(name)
        | Kind::OwnedBy(name)
        | Kind::ChainEntries(name)
        | Kind::NodeSessions(name)
        | Kind::Resource(ResourceQuery { name, .. }) => Some(name),
        Kind::Nodes(_)
        | Kind::ServiceNames(_)
        | Kind::AllInstances(_)
        | Kind::AllChecks(_)
        | Kind::ChecksWithStatus(_)
        | Kind::ChecksWithNodes(_)
        | Kind::KvKey(_)
        | Kind::KvTree(_)
        | Kind::KvKeys(_)
        | Kind::Sessions(_)
        | Kind::Resources(_)
        | Kind::Members(_)
        | Kind::Events(_)
        | Kind::Timeline(_)
        | Kind::Intentions(_)
        | Kind::MeshServices(_)
        | Kind::MeshGateways(_)
        | Kind::Replicated(_)
        | Kind::Permissions(_)
        | Kind::CaRoots(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn service_names_fold_and_keys_do_not() {
        assert_eq!(Query::health("Redis"), Query::health("redis"));
        assert_ne!(Query::new(Kind::KvKey("A".into())), Query::new(Kind::KvKey("a".into())));
    }
}
