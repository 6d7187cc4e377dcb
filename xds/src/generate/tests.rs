mod outbound;

use std::sync::Arc;

use legation_proto::{CaRoot, CaRoots, Proxy, Resource, Service, ServiceKind, Upstream};
use legation_resources::mesh::intentions::Intentions;
use legation_resources::mesh::{IntentionAction, IntentionSource, chain};

use super::*;
use crate::{Admission, Base, ConnectProxy, Destination, Endpoint, Identity, Kind, Sidecar};

fn endpoint(address: &str, port: u32, weight: u32) -> Endpoint {
    Endpoint { address: address.into(), port, weight, ..Default::default() }
}

fn deny(name: &str) -> IntentionSource {
    IntentionSource { name: name.into(), action: IntentionAction::Deny.into(), ..Default::default() }
}

pub(crate) fn web() -> ConnectProxy {
    calling([("API", 9191), ("db", 9192), ("api", 9193)])
}

fn calling<'a>(upstreams: impl IntoIterator<Item = (&'a str, u32)>) -> ConnectProxy {
    let upstream = |(name, local_bind_port): (&str, u32)| Upstream {
        destination_name: name.into(),
        local_bind_port,
        ..Default::default()
    };
    let upstreams = upstreams.into_iter().map(upstream).collect();
    let proxy = Some(Box::new(Proxy { destination_service_name: "web".into(), upstreams, ..Default::default() }));
    let service = Service { kind: ServiceKind::ConnectProxy.into(), port: 21000, proxy, ..Default::default() };
    let sidecar = Arc::new(Sidecar::read(&service, [127, 0, 0, 1].into()).unwrap());

    let roots = vec![CaRoot { certificate_pem: "root".into(), ..Default::default() }];
    let roots = CaRoots { trust_domain: "td.consul".into(), datacenter: "dc1".into(), roots, ..Default::default() };
    let identity = Identity::new(roots, "chain".into(), "very secret".into()).unwrap();
    let mut intentions = Intentions { default_allow: true, ..Default::default() };
    intentions.named.sources.extend(('a'..='z').map(|name| deny(&name.to_string())));
    let upstreams = sidecar.destinations().iter().map(|to| steered(to, &[])).collect();
    let base = Base { index: 1, upstreams, ..Base::new(sidecar, identity, Default::default()) };
    ConnectProxy::new(base, Admission { intentions, ..Default::default() })
}

/// An upstream under these entries, with one endpoint for each target.
fn steered(destination: &Destination, entries: &[Resource]) -> crate::Upstream {
    let request = destination.chain_request(&None, &Default::default(), "dc1");
    let chain = Arc::new(chain::compile(&entries.iter().collect(), &request).unwrap());
    let endpoints = chain.targets.keys().map(|id| (id.clone(), vec![endpoint("127.0.0.2", 21000, 1)].into())).collect();
    crate::Upstream { destination: destination.clone(), chain, endpoints, warnings: Vec::new() }
}

pub(crate) fn set_endpoints(upstream: &mut crate::Upstream, endpoints: Vec<Endpoint>) {
    *upstream.endpoints.values_mut().next().unwrap() = endpoints.into();
}

fn resources_of(proxy: &ConnectProxy) -> Resources {
    generate(&ConfigSnapshot::ConnectProxy(proxy.clone()))
}

/// The resources that differ once `change` has been made.
fn affected_by(change: impl FnOnce(&mut ConnectProxy)) -> Vec<String> {
    let mut changed = web();
    change(&mut changed);
    let [before, after] = [web(), changed].map(|proxy| generate(&ConfigSnapshot::ConnectProxy(proxy)));
    let mut names = Vec::new();
    for kind in Kind::ALL {
        let differing = after.of(kind).iter().filter(|&(name, resource)| before.of(kind).get(name) != Some(resource));
        names.extend(differing.map(|(name, _)| format!("{kind} {name}")));
    }
    names
}

#[test]
fn there_is_a_listener_for_each_upstream_and_a_cluster_for_each_service() {
    let resources = resources_of(&web());
    assert_eq!(
        Vec::from_iter(resources.of(Kind::Listener).keys()),
        [
            "public_listener:127.0.0.1:21000",
            "upstream:127.0.0.1:9191",
            "upstream:127.0.0.1:9192",
            "upstream:127.0.0.1:9193"
        ]
    );
    assert_eq!(
        Vec::from_iter(resources.of(Kind::Cluster).keys()),
        ["api.default.dc1.internal.td.consul", "db.default.dc1.internal.td.consul", "local_app"]
    );
}

#[test]
fn two_generations_are_byte_identical() {
    assert_eq!(resources_of(&web()), resources_of(&web()));
}

#[test]
fn endpoints_certificates_and_intentions_change_no_listener_or_cluster() {
    assert_eq!(
        affected_by(|web| set_endpoints(&mut web.upstreams[1], Vec::new())),
        ["endpoints db.default.dc1.internal.td.consul"]
    );
    assert_eq!(affected_by(|web| web.identity.leaf.chain_pem.push('2')), ["secret leaf"]);
    assert_eq!(affected_by(|web| web.identity.roots.roots.push(CaRoot::default())), ["secret callers", "secret roots"]);
    assert_eq!(
        affected_by(|web| web.admission.intentions.wildcard.sources.push(deny("*"))),
        ["secret callers", "runtime intentions", "filter intentions.tcp"]
    );
}

#[test]
fn a_snapshot_cannot_be_made_without_roots() {
    assert_eq!(Identity::new(CaRoots::default(), "chain".into(), "key".into()), None);
}

#[test]
fn the_private_key_is_never_printed() {
    let printed = format!("{:?} {:?}", web(), resources_of(&web()));
    let as_bytes = format!("{:?}", b"very secret");
    assert!(!printed.contains("very secret") && !printed.contains(as_bytes.trim_matches(['[', ']'])));
}
