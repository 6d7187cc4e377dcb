//! A service's endpoints as a type of resource, and the instances that they are in the catalog.

use legation_proto::{
    self as v1, Access, Check, Problems, Proxy, Refusal, Resource, ResourceType, Scope, ServiceAddress, ServiceKind,
    Subject, Tenancy,
    acl::Authorizer,
    names::{SIDECAR_SUFFIX, fold},
};

use super::{Endpoint, Health, Protocol, ServiceEndpoints, WorkloadPort};

/// A service's encoded endpoints, in bytes, which leaves room in one change for all that goes with them.
pub const ENDPOINTS_BYTES: usize = 1_000_000;

const NODE_SUFFIX: &str = ".workload";

impl ResourceType for ServiceEndpoints {
    const TYPE_NAME: &'static str = "catalog.v2.ServiceEndpoints";
    const SCOPE: Scope = Scope::Namespace;

    /// Each is checked as it becomes an instance.
    fn validate(&self, _: &str, _: &mut Problems) {}

    fn authorize(resource: &Resource, _: Option<&Self>, access: Access, caller: &Authorizer) -> Result<(), Refusal> {
        if access == Access::Write {
            let derived = "is derived from its Service and workloads: change those";
            return Err(Refusal::denied(format!("Permission denied: a {} {derived}", Self::TYPE_NAME)));
        }
        caller.require(Subject::Service.read().of(&resource.name).within(&resource.tenancy))
    }
}

/// Whether a node of this name stands for a workload.
pub fn is_workload_node(name: &str) -> bool {
    fold(name).ends_with(NODE_SUFFIX)
}

pub(super) fn proxy_name(service: &str) -> String {
    format!("{service}{SIDECAR_SUFFIX}")
}

impl Endpoint {
    /// Its workload's name.
    pub fn workload(&self) -> &str {
        self.target_ref.as_ref().map_or("", |workload| &workload.name)
    }

    /// An instance of the service for each port.
    pub fn instances(&self, service: &str, tenancy: &Option<Tenancy>) -> Vec<v1::Service> {
        self.ports.iter().filter_map(|(name, port)| self.instance(service, tenancy, name, port)).collect()
    }

    fn instance(
        &self,
        service: &str,
        tenancy: &Option<Tenancy>,
        name: &str,
        port: &WorkloadPort,
    ) -> Option<v1::Service> {
        let host = |external| {
            let found = self.addresses.iter().find(|address| address.external == external && address.serves(name));
            found.map(|address| address.host.clone())
        };
        let wan = host(true).map(|address| ("wan".into(), ServiceAddress { address, port: port.port }));
        let meta =
            [("workload", self.workload()), ("port", name), ("node", &self.node_name), ("identity", &self.identity)];
        let instance = v1::Service {
            tenancy: tenancy.clone(),
            node: self.node(tenancy),
            id: format!("{service}:{}:{name}", self.workload()),
            name: service.into(),
            tags: [name].into_iter().chain(self.tags.iter().map(String::as_str)).map(Into::into).collect(),
            address: host(false).or_else(|| host(true))?,
            port: port.port,
            tagged_addresses: wan.into_iter().collect(),
            meta: meta
                .into_iter()
                .filter(|(_, value)| !value.is_empty())
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
            weights: self.dns.and_then(|dns| dns.weights),
            locality: self.locality.clone(),
            ..v1::Service::default()
        };
        Some(if port.protocol() == Protocol::Mesh { as_proxy(instance) } else { instance })
    }

    /// Nodes belong to a whole partition, so the name must tell namespaces apart.
    fn node(&self, tenancy: &Option<Tenancy>) -> String {
        match Tenancy::folded(tenancy.as_ref()).namespace.as_str() {
            "" => format!("{}{NODE_SUFFIX}", self.workload()),
            namespace => format!("{}.{namespace}{NODE_SUFFIX}", self.workload()),
        }
    }

    /// The one check of one of its instances.
    pub fn check(&self, instance: &v1::Service) -> Check {
        let status = match self.health_status() {
            Health::Passing => v1::Health::Passing,
            Health::Warning => v1::Health::Warning,
            Health::Critical | Health::Maintenance | Health::Any => v1::Health::Critical,
        };
        Check {
            tenancy: instance.tenancy.clone(),
            node: instance.node.clone(),
            id: format!("service:{}", instance.id),
            name: "Workload health".into(),
            status: status.into(),
            output: self.health_status().as_str_name().into(),
            service_id: instance.id.clone(),
            ..Check::default()
        }
    }
}

fn as_proxy(instance: v1::Service) -> v1::Service {
    let proxy = Proxy { destination_service_name: instance.name.clone(), ..Proxy::default() };
    let (name, kind) = (proxy_name(&instance.name), ServiceKind::ConnectProxy.into());
    v1::Service { name, kind, proxy: Some(proxy.into()), ..instance }
}
