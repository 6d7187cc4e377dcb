//! A terminating gateway: one port, and behind it a door for each service outside the mesh.

use std::collections::{BTreeMap, BTreeSet, btree_map::Entry};
use std::time::Duration;

use envoy_types::pb::envoy::config::cluster::v3::Cluster;
use envoy_types::pb::envoy::config::core::v3::TransportSocket;
use envoy_types::pb::envoy::config::route::v3::{RouteAction, route_action::HostRewriteSpecifier};
use envoy_types::pb::google::protobuf::BoolValue;
use legation_resources::mesh::chain::{ServiceId, TargetId};

use super::door::Door;
use super::{OUTBOUND_STAT_PREFIX, clusters, listeners, outbound, parts, pool, rbac, tls};
use crate::resources::Resources;
use crate::values::ip_address;
use crate::{Destination, Endpoint, Linked, Origination, TerminatingGateway};

pub(super) fn add(TerminatingGateway { base: proxy, services }: &TerminatingGateway, resources: &mut Resources) {
    let (roots, mut chains, mut keys) = (&proxy.identity.roots, BTreeMap::new(), Vec::new());
    for (ServiceId { tenancy, name }, linked) in services {
        let label = pool::label(&Destination::service(tenancy.as_ref(), name));
        let (scope, stat_prefix) = (&format!(":{label}"), &format!("{OUTBOUND_STAT_PREFIX}.{label}"));
        let door = Door { proxy, scope, stat_prefix, protocol: linked.protocol };
        resources.add_secret(tls::key_pair(format!("{}{scope}", tls::LEAF), &linked.leaf));
        keys.extend(door.guard(&linked.admission, resources));
        for (subset, members) in &linked.subsets {
            let (tenancy, service, datacenter) = (tenancy.clone(), name.clone(), roots.datacenter.clone());
            let name = pool::server_name(&TargetId { tenancy, service, subset: subset.clone(), datacenter }, roots);
            // The service `v1.api` has the server name of a subset of `api`, and Envoy takes no name twice.
            let Entry::Vacant(place) = chains.entry(name.clone()) else { continue };
            let transport_socket =
                linked.tls.as_ref().map(|origination| originate(scope, origination, members, resources));
            clusters::add_with(Cluster { transport_socket, ..cluster(&name, linked) }, members, resources);
            place.insert(listeners::named(vec![name.clone()], door.chain(&name, action(linked))));
        }
    }
    resources.set_runtime(rbac::connections::runtime(keys));
    listeners::add_by_server_name(proxy, chains.into_values().collect(), resources);
}

fn cluster(name: &str, linked: &Linked) -> Cluster {
    let (lb_policy, lb_config) = linked.resolution.load_balancer.as_ref().map(outbound::balancing).unwrap_or_default();
    let cluster = Cluster {
        connect_timeout: Some(parts::duration(linked.connect_timeout)),
        lb_policy: lb_policy.into(),
        lb_config,
        ..clusters::discovered(name.into(), name.into())
    };
    clusters::speaking(linked.protocol, cluster)
}

fn action(linked: &Linked) -> RouteAction {
    RouteAction {
        // The caller's proxy keeps the time.
        timeout: Some(parts::duration(Duration::ZERO)),
        hash_policy: outbound::routes::hash_policies(&[&linked.resolution]),
        host_rewrite_specifier: Some(HostRewriteSpecifier::AutoHostRewrite(BoolValue { value: linked.rewrites_host })),
        ..Default::default()
    }
}

fn originate(
    scope: &str,
    origination: &Origination,
    members: &[Endpoint],
    resources: &mut Resources,
) -> TransportSocket {
    let roots = format!("foreign_roots{scope}");
    resources.add_secret(tls::trusting(roots.clone(), origination.roots_pem.clone()));
    let client = origination.client.as_ref().map(|pair| tls::key_pair(format!("client{scope}"), pair));
    let shown = client.as_ref().map(|secret| secret.name.clone());
    client.into_iter().for_each(|secret| resources.add_secret(secret));

    let hosts = BTreeSet::from_iter(members.iter().map(|member| member.address.as_str()));
    let only = hosts.first().filter(|host| hosts.len() == 1 && ip_address(host).is_none());
    let host =
        only.filter(|_| origination.server_name.is_empty()).map_or(origination.server_name.as_str(), |host| host);
    tls::foreign(host, tls::signed_by(&roots, tls::naming(host)), shown)
}
