//! Where a sidecar's calls to other datacenters and peers go.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use legation_proto::{
    CaRoots, Check, Health, Instance, Lag, MeshGateway, MeshGatewayMode, Node, PeerIdentity, PeerTrust, Permissions,
    Protocol, Provenance, Proxy, Query, Refusal, Resource, ResourceType, Row, Rows, Service, ServiceAddress,
    ServiceKind, Tenancy, acl::Authorizer, query::Kind,
};
use legation_resources::{
    federation::FederationState,
    mesh::{Failover, ServiceResolver, defaults::Defaults},
    peering::TrustBundle,
};
use legation_uplink::{Answer, Asker, Status};
use legation_xds::{Sidecar, Upstream};

use super::answers::Answers;
use super::files::{Contents, PemFiles};
use super::upstreams::Caller;
use crate::mesh::{Holder, Leaf};

const HOSTS: [&str; 2] = ["theirs-wan", "api-lan"];

type Outcome = Option<Result<Vec<Row>, Refusal>>;

/// Answers with whatever rows a function gives.
pub(super) struct Scripted<F>(pub(super) F);

impl<F: Fn(&Asker, &Query) -> Outcome> Answers for Scripted<F> {
    fn ask_as(&mut self, asker: Asker, query: Query) -> Option<Result<Answer, Refusal>> {
        Some(self.0(&asker, &query)?.map(|rows| Answer::of_rows(Rows { rows, filtered: false })))
    }

    fn leaf(&mut self, _: Holder) -> Option<Result<Arc<Leaf>, Refusal>> {
        None
    }

    fn files(&mut self, _: PemFiles) -> Contents {
        Contents::default()
    }

    fn addresses_of(&mut self, hostname: &str) -> Vec<IpAddr> {
        HOSTS
            .iter()
            .zip(1..)
            .filter(|(known, _)| **known == hostname)
            .map(|(_, last)| [127, 0, 0, last].into())
            .collect()
    }

    fn status(&mut self) -> Status {
        Status { cut_off_from: vec![Lag { datacenter: "dark".into(), ..Lag::default() }], ..Status::default() }
    }

    fn index(&self) -> u64 {
        1
    }
}

/// One at `NAME-lan`, and at `NAME-wan` for those outside.
fn instance(name: &str, health: Health) -> Instance {
    let tagged_addresses = [("wan".into(), ServiceAddress { address: format!("{name}-wan"), port: 0 })].into();
    let service = Service { address: format!("{name}-lan"), port: 1, tagged_addresses, ..Service::default() };
    let checks = vec![Check { status: health.into(), ..Check::default() }];
    Instance { node: Some(Node::default()), service: Some(service), checks }
}

/// The upstream to `api`, whose instances are these.
fn upstream(datacenter: &str, peer: &str, mode: MeshGatewayMode, instances: Result<Instance, Refusal>) -> Upstream {
    let api = legation_proto::Upstream {
        destination_name: "api".into(),
        destination_tenancy: Tenancy::of_peer(&None, peer),
        datacenter: datacenter.into(),
        local_bind_port: 1,
        ..Default::default()
    };
    let proxy =
        Proxy { upstreams: vec![api], mesh_gateway: Some(MeshGateway { mode: mode.into() }), ..Proxy::default() };
    let web =
        Service { kind: ServiceKind::ConnectProxy.into(), port: 2, proxy: Some(proxy.into()), ..Service::default() };
    let theirs = FederationState { mesh_gateways: vec![instance("theirs", Health::Passing)], ..Default::default() };
    let bundle = TrustBundle { identity: Some(PeerIdentity::default()), trust: Some(PeerTrust::default()) };
    let failover = Failover { datacenters: vec!["dc2".into()], ..Failover::default() };
    let to_dc2 = ServiceResolver { failover: [("*".into(), failover)].into(), ..ServiceResolver::default() };
    let mut answers = Scripted(|asker: &Asker, query: &Query| {
        Some(match query.kind.as_ref()? {
            Kind::Instances(_) if asker.datacenter.is_empty() == datacenter.is_empty() => {
                instances.clone().map(|it| vec![it.into()])
            }
            Kind::MeshGateways(_) => {
                Ok(vec![instance("ours", Health::Passing).into(), instance("ill", Health::Critical).into()])
            }
            Kind::Resources(it) if it == FederationState::TYPE_NAME => Ok(vec![Resource::new("dc2", &theirs).into()]),
            Kind::ChainEntries(_) if datacenter == "dark" => Ok(vec![Resource::new("api", &to_dc2).into()]),
            Kind::Resource(it) if it.name == "east" => Ok(vec![Resource::new("", &bundle).into()]),
            _ => Ok(Vec::new()),
        })
    });
    let (sidecar, token) = (Sidecar::read(&web, Ipv4Addr::LOCALHOST.into()).unwrap(), Authorizer::new(&everything()));
    let (defaults, roots) = (Defaults::default(), CaRoots::naming("a.consul", "dc1"));
    Caller::new(&sidecar, &token, &defaults, &roots).follow_all(sidecar.destinations(), &mut answers).unwrap().remove(0)
}

fn everything() -> Permissions {
    Permissions { mode: legation_proto::AclMode::Off.into(), ..Permissions::default() }
}

fn dialled(upstream: &Upstream) -> Vec<&str> {
    upstream.endpoints.values().flat_map(|all| all.iter()).filter(|it| it.weight > 0).map(|it| &*it.address).collect()
}

#[test]
fn the_mode_says_whom_a_call_to_another_cluster_dials() {
    use MeshGatewayMode::{Local, None, Remote, Unspecified};
    for (datacenter, peer, mode, expected) in [
        ("", "", Local, "api-lan"),
        ("", "", Remote, "api-lan"),
        ("dc2", "", Unspecified, "api-wan"),
        ("dc2", "", None, "api-wan"),
        ("dc2", "", Remote, "127.0.0.1"),
        ("dc2", "", Local, "ours-lan"),
        ("", "east", Unspecified, "127.0.0.2"),
        ("", "east", Remote, "127.0.0.2"),
        ("", "east", Local, "ours-lan"),
    ] {
        let found = |health| upstream(datacenter, peer, mode, Ok(instance("api", health)));
        assert_eq!(dialled(&found(Health::Passing)), [expected], "{datacenter}{peer} {mode:?}");
        assert_eq!(dialled(&found(Health::Critical)), [""; 0], "{datacenter}{peer} {mode:?}");
    }
}

#[test]
fn a_cluster_that_is_unknown_holds_nothing_up() {
    let far = upstream("dc9", "", MeshGatewayMode::Local, Err(Refusal::no_path_to("dc9")));
    assert!(dialled(&far).is_empty() && far.warnings[0].contains("No path to datacenter"), "{far:?}");
    let stranger = upstream("", "west", MeshGatewayMode::Remote, Ok(instance("api", Health::Passing)));
    assert!(dialled(&stranger).is_empty() && stranger.warnings[0].ends_with("there is no such peer"), "{stranger:?}");
}

#[test]
fn an_imported_service_speaks_what_its_peer_says() {
    let (mut way, provenance) =
        (instance("api", Health::Passing), Provenance { protocol: Protocol::Grpc.into(), ..Default::default() });
    way.service.as_mut().unwrap().provenance = Some(provenance.clone().into());
    let Upstream { chain, .. } = upstream("", "east", MeshGatewayMode::Remote, Ok(way));
    assert_eq!((chain.protocol, &chain.targets[&chain.service].provenance), (Protocol::Grpc, &Some(provenance)));
}

#[test]
fn a_cluster_that_is_cut_off_gives_way_to_the_next_behind_the_same_gateway() {
    let found = upstream("dark", "", MeshGatewayMode::Local, Ok(instance("api", Health::Passing)));
    let counts =
        Vec::from_iter(found.endpoints.iter().map(|(id, endpoints)| (id.datacenter.as_str(), endpoints.len())));
    assert_eq!(counts, [("dark", 0), ("dc2", 1)]);
}
