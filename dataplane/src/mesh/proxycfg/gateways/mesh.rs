//! A mesh gateway: where each server name leads.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::Arc;

use legation_proto::{CaRoots, Query, Server, ServiceAddress, Tenancy, VirtualIp, names, query::Kind};
use legation_resources::mesh::{ServiceDefaults, ServiceResolver};
use legation_resources::peering::TrustBundle;
use legation_xds::{Base, ConfigSnapshot, Endpoint, MeshGateway};

use crate::mesh::missing::Missing;
use crate::mesh::proxycfg::answers::{Answers, all, by_name};
use crate::mesh::proxycfg::upstreams::{Caller, members, way};

type Routes = BTreeMap<String, Arc<Vec<Endpoint>>>;

pub(in crate::mesh::proxycfg) fn join(
    base: Result<Base, Missing>,
    caller: &Caller,
    answers: &mut dyn Answers,
) -> Result<ConfigSnapshot, Missing> {
    let (services, outward) = (services(caller, answers), outward(caller, answers));
    let (base, mut inward, outward) = (base?, services.ok_or(Missing::Linked)?, outward.ok_or(Missing::Peers)?);
    inward.extend(servers(caller, answers));
    Ok(ConfigSnapshot::MeshGateway(MeshGateway { base, inward, outward }))
}

/// Each service of its partition, and each subset of one.
fn services(caller: &Caller, answers: &mut dyn Answers) -> Option<Routes> {
    let in_mesh = answers.ask(Query::new(Kind::MeshServices(false)).within(&caller.sidecar.tenancy))?;
    let routes: Vec<Vec<_>> = all(in_mesh.rows().map(|VirtualIp { tenancy, service, .. }| {
        let (resolvers, defaults) =
            (answers.entries::<ServiceResolver>(tenancy), answers.entries::<ServiceDefaults>(tenancy));
        let instances = answers.ask(Query::mesh_health(service).within(tenancy))?;
        let (resolvers, defaults) = (by_name::<ServiceResolver>(&resolvers?)?, by_name::<ServiceDefaults>(&defaults?)?);
        let (silent, name) = (ServiceResolver::default(), caller.roots.server_name(tenancy.as_ref(), service));
        let resolver = resolvers.get(service).unwrap_or(&silent);
        let mut subsets =
            BTreeMap::from_iter(members::by_subset(&instances, resolver, &caller.roots.datacenter, |_| true));
        // Its terminating gateways tell these apart.
        for (outside, _) in defaults.get(service).iter().flat_map(|it| &it.destination).flat_map(|it| it.subsets()) {
            subsets.insert(outside, subsets.get("")?.clone());
        }
        let named = |subset: String| if subset.is_empty() { name.clone() } else { format!("{subset}.{name}") };
        Some(subsets.into_iter().map(|(subset, members)| (named(subset), members)).collect())
    }))?;
    Some(routes.into_iter().flatten().collect())
}

/// The servers, for those who are meant to call them this way.
fn servers(caller: &Caller, answers: &mut dyn Answers) -> Routes {
    let (CaRoots { datacenter, trust_domain, .. }, mut routes) = (caller.roots, Routes::new());
    let (for_datacenters, for_peers) = (caller.sidecar.carries_servers, caller.defaults.mesh.peers_through_gateways());
    let servers = if for_datacenters || for_peers { answers.status().servers.servers } else { Vec::new() };
    let those = |is_meant: &dyn Fn(&Server) -> bool| {
        let addresses = servers.iter().filter(|it| is_meant(it)).filter_map(|it| it.address.parse::<SocketAddr>().ok());
        Arc::new(
            addresses
                .map(|at| ServiceAddress { address: at.ip().to_string(), port: at.port().into() }.into())
                .collect(),
        )
    };
    if for_datacenters {
        routes.insert(names::wan_server_name(datacenter, None), those(&|server| server.alive));
        routes.extend(
            servers.iter().map(|one| (names::wan_server_name(datacenter, Some(&one.id)), those(&|it| it.id == one.id))),
        );
    }
    routes.extend(
        for_peers.then(|| (names::peering_server_name(datacenter, trust_domain), those(&|server| server.leader))),
    );
    routes
}

/// The gateways of each partition of each datacenter, and those of each peer.
fn outward(caller: &Caller, answers: &mut dyn Answers) -> Option<Routes> {
    let (states, bundles) = (way::states(answers), answers.entries::<TrustBundle>(&caller.sidecar.tenancy));
    let mut routes = Routes::new();
    for (datacenter, state) in states?.iter() {
        let there = CaRoots::naming(&caller.roots.trust_domain, datacenter);
        let nodes = state.mesh_gateways.iter().flat_map(|gateway| &gateway.node);
        for partition in BTreeSet::from_iter(nodes.map(|node| &node.tenancy)) {
            let gateways = caller.gateways_in(datacenter, partition, answers)?;
            routes.insert(there.server_names_in(&Tenancy::folded(partition.as_ref()).partition), gateways);
        }
    }
    for TrustBundle { identity, trust } in by_name::<TrustBundle>(&bundles?)?.values() {
        let Some((peer, trust)) = identity.as_ref().zip(trust.as_ref()) else { continue };
        let pattern = CaRoots::naming(&peer.trust_domain, &peer.datacenter).server_names_in(&peer.partition);
        routes.insert(pattern, Arc::new(trust.gateways.iter().cloned().map(Endpoint::from).collect()));
    }
    Some(routes)
}
