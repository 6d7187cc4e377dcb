use envoy_types::pb::envoy::config::core::v3::HealthStatus;
use envoy_types::pb::envoy::config::endpoint::v3::ClusterLoadAssignment;
use envoy_types::pb::envoy::service::discovery::v3::DeltaDiscoveryRequest;
use legation_resources::mesh::{Failover, ServiceResolver, Subset, TargetReference};
use prost::Message;

use super::*;
use crate::session::Session;

/// The priority, health and weight of each member of the first upstream's cluster.
fn members(proxy: &ConnectProxy) -> Vec<(u32, HealthStatus, u32)> {
    let resources = resources_of(proxy);
    let body = &resources.of(Kind::Endpoints).values().next().unwrap().body;
    let mut members = Vec::new();
    for group in ClusterLoadAssignment::decode(&body.value[..]).unwrap().endpoints {
        for member in &group.lb_endpoints {
            members.push((group.priority, member.health_status(), member.load_balancing_weight.unwrap().value));
        }
    }
    members
}

#[test]
fn endpoints_are_merged_by_address_and_those_that_envoy_cannot_dial_are_left_out() {
    use HealthStatus::{Healthy, Unhealthy};
    let registered = vec![
        endpoint("127.0.0.3", 1, 0),
        endpoint("127.0.0.2", 1, 0),
        endpoint("::ffff:127.0.0.2", 1, 7),
        endpoint("[::1]", 1, 2),
        endpoint("db.example", 1, 1),
        endpoint("127.0.0.4", 0, 1),
    ];
    let mut web = web();
    set_endpoints(&mut web.upstreams[0], registered);
    assert_eq!(members(&web), [(0, Healthy, 7), (0, Unhealthy, 1), (0, Healthy, 2)]);
    let warning = |at| format!("leaving out the instance of \"api\" at {at}: the mesh needs an IP address and a port");
    assert_eq!(Vec::from_iter(resources_of(&web).warnings), ["127.0.0.4:0", "db.example:1"].map(warning));
}

#[test]
fn an_instance_of_two_targets_is_in_the_first_that_gives_it_traffic() {
    let resolver = ServiceResolver {
        default_subset: "best".into(),
        subsets: ["best", "rest"].map(|name| (name.into(), Subset::default())).into(),
        failover: [("best".into(), Failover { service_subset: "rest".into(), ..Default::default() })].into(),
        ..Default::default()
    };
    let mut web = calling([("api", 9191)]);
    web.upstreams[0] = steered(&web.upstreams[0].destination, &[Resource::new("api", &resolver)]);
    assert_eq!(members(&web), [(0, HealthStatus::Healthy, 1)]);
    set_endpoints(&mut web.upstreams[0], vec![endpoint("127.0.0.2", 21000, 0)]);
    assert_eq!(members(&web), [(1, HealthStatus::Healthy, 1)]);
}

#[test]
fn a_redirect_of_tcp_keeps_its_listener_and_the_name_of_its_cluster() {
    let redirect = Some(TargetReference { service: "db".into(), ..Default::default() });
    let entry = Resource::new("api", &ServiceResolver { redirect, ..Default::default() });
    assert_eq!(
        affected_by(|web| web.upstreams[0] = steered(&web.upstreams[0].destination, &[entry])),
        [
            "cluster api.default.dc1.internal.td.consul",
            "endpoints api.default.dc1.internal.td.consul=db.default.dc1.internal.td.consul"
        ]
    );
}

#[test]
fn among_200_upstreams_one_instances_change_makes_and_sends_one_resource() {
    let names = Vec::from_iter((0..200).map(|number| format!("service{number}")));
    let mut web = calling(names.iter().map(String::as_str).zip(9000..));
    let (mut generator, mut session) = (Generator::default(), Session::default());
    let before = generator.resources_for(ConfigSnapshot::ConnectProxy(web.clone()));
    session.handle_resources(before.clone());
    for kind in Kind::ALL {
        let request = DeltaDiscoveryRequest { type_url: kind.type_url(), ..Default::default() };
        let resource_names_subscribe = before.of(kind).keys().cloned().collect();
        session.handle_request(DeltaDiscoveryRequest { resource_names_subscribe, ..request.clone() }).unwrap();
        let response_nonce = session.poll_response().map(|response| response.nonce).unwrap_or_default();
        session.handle_request(DeltaDiscoveryRequest { response_nonce, ..request }).unwrap();
    }
    assert_eq!(session.report().accepted_index, Some(1));

    set_endpoints(&mut web.upstreams[77], vec![endpoint("127.0.0.2", 21000, 0)]);
    web.index += 1;
    let after = generator.resources_for(ConfigSnapshot::ConnectProxy(web));
    let pairs = Kind::ALL.into_iter().flat_map(|kind| before.of(kind).values().zip(after.of(kind).values()));
    assert_eq!(pairs.filter(|(before, after)| !Arc::ptr_eq(before, after)).count(), 1);

    session.handle_resources(after);
    let responses = Vec::from_iter(std::iter::from_fn(|| session.poll_response()));
    let [response] = &responses[..] else { panic!("{responses:?}") };
    assert_eq!((&response.type_url, response.removed_resources.len()), (&Kind::Endpoints.type_url(), 0));
    let sent = Vec::from_iter(response.resources.iter().map(|resource| &resource.name));
    assert_eq!(sent, ["service77.default.dc1.internal.td.consul"]);
}
