//! What the datacenters of a federation know of each other.

use legation_proto::{
    Access, Health, Instance, Problems, Refusal, Resource, ResourceType, Resources, Scope, Subject, Tenancy,
    acl::Authorizer,
    names::{WILDCARD, parse_datacenter},
};

messages!("federation.v1");

impl FederationState {
    /// The mesh gateways of a tenancy's partition that can take traffic.
    pub fn gateways_for<'a>(&'a self, tenancy: &Option<Tenancy>) -> impl Iterator<Item = &'a Instance> + use<'a> {
        let partition = Tenancy::partition_in(tenancy);
        self.mesh_gateways.iter().filter(move |gateway| {
            gateway.health() != Health::Critical && gateway.node.as_ref().is_some_and(|node| node.tenancy == partition)
        })
    }

    /// Those that can also take the servers' own.
    pub fn gateways_for_servers(&self) -> impl Iterator<Item = &Instance> {
        self.gateways_for(&None).filter(|gateway| gateway.service.as_ref().is_some_and(|it| it.carries_servers()))
    }
}

impl ResourceType for FederationState {
    const TYPE_NAME: &'static str = "federation.v1.FederationState";
    const SCOPE: Scope = Scope::Cluster;
    const REPLICATED: bool = true;
    const WRITTEN_BY_SERVERS: bool = true;

    fn validate(&self, name: &str, problems: &mut Problems) {
        if let Err(refusal) = parse_datacenter(name) {
            problems.require(false, || refusal.message);
        }
    }

    /// An operator deletes that of a datacenter which has gone for good.
    fn authorize(_: &Resource, _: Option<&Self>, access: Access, caller: &Authorizer) -> Result<(), Refusal> {
        let anywhere = Tenancy::written("", WILDCARD);
        caller.require(match access {
            Access::Read => Subject::Service.read().of_any().within(&anywhere),
            _ => Subject::Operator.write(),
        })
    }

    fn prepare(&mut self, resource: &mut Resource, _: Option<&Self>, all: &dyn Resources) -> Result<(), Refusal> {
        self.updated_unix_millis = all.unix_millis();
        crate::mesh::routing::stand_alone(resource)
    }
}
