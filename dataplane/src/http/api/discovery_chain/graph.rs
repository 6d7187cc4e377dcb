//! A chain as Consul shows it: nodes that name each other, and the targets that they end in.

use std::collections::BTreeMap;

use legation_hcl::format_duration;
use legation_proto::{CaRoots, MeshGateway, Tenancy, names::DEFAULT};
use legation_resource_api::entry::show;
use legation_resources::mesh::{
    HeaderChanges, LoadBalancer, LoadBalancerPolicy, Split,
    chain::{Chain, Next, Resolution, Share, Target, TargetId},
};
use prost::Message;
use serde_json::{Map, Value, json};

pub(super) struct Graph<'a> {
    pub(super) chain: &'a Chain,
    pub(super) roots: &'a CaRoots,
}

impl Graph<'_> {
    /// `hash` tells apart the chains that overrides have changed, and `meta` is that of the service's defaults.
    pub(super) fn to_json(&self, name: &str, hash: Option<String>, meta: Option<&BTreeMap<String, String>>) -> Value {
        let Chain { service, protocol, routes, next, resolutions, targets } = self.chain;
        let mut nodes =
            Map::from_iter(resolutions.iter().map(|(target, resolution)| self.resolver(target, resolution)));
        for next in routes.iter().map(|(_, next)| next).chain([next]) {
            if let Next::Split(service, shares) = next {
                nodes.entry(node_key(next)).or_insert_with(|| self.splitter(service, shares));
            }
        }
        let mut start = node_key(next);
        if !routes.is_empty() {
            let routes = routes.iter().map(
                |(route, next)| json!({"Definition": message("mesh.v1.Route", route), "NextNode": node_key(next)}),
            );
            start = format!("router:{}", full_name(service));
            let router = json!({"Type": "router", "Name": full_name(service), "Routes": Value::from_iter(routes)});
            nodes.insert(start.clone(), router);
        }
        let is_default = nodes.len() == 1 && resolutions.get(service).is_some_and(|resolution| resolution.is_default);
        let [namespace, partition] = tenancy(service);
        json!({"Chain": without_empty(json!({
            "ServiceName": name,
            "Namespace": namespace,
            "Partition": partition,
            "Datacenter": service.datacenter,
            "CustomizationHash": hash,
            "Default": is_default,
            "Protocol": protocol.as_str(),
            "ServiceMeta": meta.filter(|meta| !meta.is_empty()),
            "StartNode": start,
            "Nodes": nodes,
            "Targets": Map::from_iter(targets.iter().map(|(id, target)| (target_key(id), self.target(id, target)))),
        }))})
    }

    /// A split has one policy for hashing, which is that of the first of its targets to have any.
    fn splitter(&self, service: &TargetId, shares: &[Share]) -> Value {
        let hashes = |balancer: &&LoadBalancer| {
            matches!(balancer.policy(), LoadBalancerPolicy::RingHash | LoadBalancerPolicy::Maglev)
        };
        let balancer_of = |share: &Share| self.chain.resolutions.get(&share.target)?.load_balancer.as_ref();
        without_empty(json!({
            "Type": "splitter",
            "Name": full_name(service),
            "Splits": Value::from_iter(shares.iter().map(split)),
            "LoadBalancer": shares.iter().filter_map(balancer_of).find(hashes).map(balancer),
        }))
    }

    fn target(&self, id: &TargetId, target: &Target) -> Value {
        let (datacenter, trust_domain) = (id.datacenter.clone(), self.roots.trust_domain.clone());
        let there = CaRoots { datacenter, trust_domain, ..CaRoots::default() };
        // Only a peer knows its own server names.
        let name = Tenancy::peer_in(&id.tenancy)
            .is_none()
            .then(|| in_subset(id, there.server_name(id.tenancy.as_ref(), &id.service)));
        let name = name.unwrap_or_default();
        let ([namespace, partition], is_external) = (tenancy(id), !target.external_sni.is_empty());
        without_empty(json!({
            "ID": target_key(id),
            "Service": id.service,
            "ServiceSubset": id.subset,
            "Namespace": namespace,
            "Partition": partition,
            "Peer": Tenancy::peer_in(&id.tenancy),
            "Datacenter": id.datacenter,
            "MeshGateway": message("v1.MeshGateway", &MeshGateway { mode: target.mesh_gateway.into() }),
            "Subset": message("mesh.v1.Subset", &target.subset),
            "ConnectTimeout": format_duration(target.connect_timeout),
            "External": is_external,
            "SNI": if is_external { &target.external_sni } else { &name },
            "Name": name,
        }))
    }

    fn resolver(&self, target: &TargetId, resolution: &Resolution) -> (String, Value) {
        let Resolution { is_default, request_timeout, load_balancer, failover } = resolution;
        let failover = Vec::from_iter(failover.iter().map(target_key));
        let resolver = without_empty(json!({
            "Default": is_default,
            "ConnectTimeout": self.chain.targets.get(target).map(|target| format_duration(target.connect_timeout)),
            "RequestTimeout": request_timeout.and_then(|timeout| u64::try_from(timeout.as_nanos()).ok()),
            "Target": target_key(target),
            "Failover": (!failover.is_empty()).then(|| json!({"Targets": failover})),
        }));
        let node = json!({
            "Type": "resolver",
            "Name": target_key(target),
            "Resolver": resolver,
            "LoadBalancer": load_balancer.as_ref().map(balancer),
        });
        (resolver_key(target), without_empty(node))
    }
}

fn split(Share { weight, target, request_headers, response_headers }: &Share) -> Value {
    let changes = |changes: &HeaderChanges| (*changes != HeaderChanges::default()).then(|| changes.clone());
    let split = Split {
        weight: f64::from(*weight) / 100.0,
        service: target.service.clone(),
        service_subset: target.subset.clone(),
        namespace: Tenancy::folded(target.tenancy.as_ref()).namespace,
        partition: String::new(),
        request_headers: changes(request_headers),
        response_headers: changes(response_headers),
    };
    let definition = message("mesh.v1.Split", &split);
    json!({"Weight": definition["Weight"], "Definition": definition, "NextNode": resolver_key(target)})
}

fn balancer(balancer: &LoadBalancer) -> Value {
    message("mesh.v1.LoadBalancer", balancer)
}

fn message(name: &str, message: &impl Message) -> Value {
    json!(show(name, &message.encode_to_vec()))
}

fn node_key(next: &Next) -> String {
    match next {
        Next::Split(service, _) => format!("splitter:{}", full_name(service)),
        Next::Target(target) => resolver_key(target),
    }
}

fn resolver_key(target: &TargetId) -> String {
    format!("resolver:{}", target_key(target))
}

fn target_key(target: &TargetId) -> String {
    let place = Tenancy::peer_in(&target.tenancy).map_or(target.datacenter.clone(), |peer| format!("external.{peer}"));
    in_subset(target, format!("{}.{place}", full_name(target)))
}

fn full_name(target: &TargetId) -> String {
    format!("{}.{}", target.service, tenancy(target).join("."))
}

fn in_subset(target: &TargetId, name: String) -> String {
    if target.subset.is_empty() { name } else { format!("{}.{name}", target.subset) }
}

fn tenancy(target: &TargetId) -> [String; 2] {
    let Tenancy { namespace, partition, .. } = Tenancy::folded(target.tenancy.as_ref());
    [namespace, partition].map(|name| if name.is_empty() { DEFAULT.into() } else { name })
}

/// Leaves out the keys that Go would.
fn without_empty(mut object: Value) -> Value {
    if let Value::Object(keys) = &mut object {
        keys.retain(|_, value| !(value.is_null() || *value == false || *value == ""));
    }
    object
}
