//! Random commands over a few names, so that they often collide.

use legation_proto::{
    Import, Instance, InstancesQuery, LIVENESS_CHECK, MemberList, PeerIdentity, Proxy, RequestId, ResourceQuery,
    ResourceType, ServiceKind, SessionBehavior, SessionList, Tenancy,
};
use legation_resources::mesh::{IngressGateway, IngressListener, IngressService, LinkedService, TerminatingGateway};
use legation_resources::peering::Peering;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::*;

const NODES: [&str; 4] = ["a", "A", "ab", "b.x"];
const SERVICES: [&str; 3] = ["web", "Web", "db"];
const SERVICE_IDS: [&str; 3] = ["one", "One", "two"];
const CHECKS: [&str; 3] = ["disk", "ping", LIVENESS_CHECK];
const PEER: &str = "far";
const TAGS: [&str; 3] = ["x", "y", "z"];
const KEYS: [&str; 8] = ["", "a", "a/", "a/b", "a/c", "a/é", "a/è/d", "b"];
const SESSIONS: [&str; 3] = ["s1", "s2", "s3"];
const STATUSES: [Health; 4] = [Health::Critical, Health::Warning, Health::Passing, Health::Passing];

/// Every kind of query, over every name that the commands use.
pub(super) fn queries() -> Vec<Query> {
    let mut kinds = vec![
        Kind::Nodes(ALL),
        Kind::ServiceNames(ALL),
        Kind::AllInstances(ALL),
        Kind::ChecksWithNodes(ALL),
        Kind::AllChecks(ALL),
        Kind::Sessions(ALL),
        Kind::CaRoots(ALL),
        Kind::Members(ALL),
        Kind::Events(ALL),
        Kind::Timeline(ALL),
        Kind::MeshGateways(ALL),
        Kind::MeshServices(false),
        Kind::MeshServices(true),
        Kind::Resources(ServiceIntentions::TYPE_NAME.into()),
        Kind::Resources(PreparedQuery::TYPE_NAME.into()),
    ];
    let mut for_each = |names: &[&str], makers: &[fn(String) -> Kind]| {
        kinds.extend(names.iter().flat_map(|&name| makers.iter().map(move |make| make(name.into()))));
    };
    for_each(&NODES, &[Kind::NodeContents, Kind::NodeServices, Kind::NodeChecks, Kind::NodeSessions]);
    for_each(&[&uuid(1), &uuid(2)], &[Kind::NodeWithId]);
    for_each(&KEYS, &[Kind::KvKey, Kind::KvTree, Kind::KvKeys]);
    for_each(&["127.0.0.1", "127.0.0.2"], &[Kind::AtAddress]);
    for_each(&["x"], &[Kind::NodeSuffix]);
    for_each(&SESSIONS, &[Kind::Session]);
    for_each(
        &SERVICES,
        &[Kind::ServiceChecks, Kind::VirtualIp, Kind::UpstreamsOf, Kind::GatewayServices, Kind::IngressOf],
    );
    kinds.extend(STATUSES.map(|status| Kind::ChecksWithStatus(status.into())));
    for name in SERVICES {
        kinds.push(Kind::Resource(ResourceQuery { type_name: ServiceIntentions::TYPE_NAME.into(), name: name.into() }));
        for (mesh, with_checks) in [(false, false), (false, true), (true, false), (true, true)] {
            kinds.push(Kind::Instances(InstancesQuery { service: name.into(), mesh, with_checks }));
        }
    }
    let imported = [
        Query::new(Kind::Nodes(ALL)),
        Query::new(Kind::ServiceNames(ALL)),
        Query::health("web"),
        Query::mesh_health("web"),
    ];
    kinds
        .into_iter()
        .map(Query::new)
        .chain(imported.map(|query| query.within(&Tenancy::of_peer(&None, PEER))))
        .collect()
}

fn peering() -> Resource {
    let remote =
        PeerIdentity { id: uuid(1), trust_domain: "far.consul".into(), datacenter: "dc9".into(), ..Default::default() };
    Resource { uid: "first".into(), ..Resource::new(PEER, &Peering { remote: Some(remote), ..Peering::default() }) }
}

pub(super) struct Commands {
    rng: StdRng,
    backup: Option<Vec<u8>>,
    queued: Vec<command::Kind>,
}

impl Commands {
    pub(super) fn new(seed: u64) -> Self {
        Self { rng: StdRng::seed_from_u64(seed), backup: None, queued: Vec::new() }
    }

    /// A command that suits the replica, whose clock it also moves on.
    pub(super) fn next(&mut self, replica: &mut Replica) -> Command {
        replica.unix_millis += self.pick([0, 10, 1000, 100_000]);
        let kind = self.queued.pop().unwrap_or_else(|| self.kind(replica));
        let sequence = replica.log_index.saturating_sub(self.pick([0, 0, 0, 1, 9]));
        let request = RequestId { boot: self.pick([1, 2]), sequence, floor: sequence.saturating_sub(5) };
        Command { request: matches!(kind, command::Kind::Change(_)).then_some(request), ..command_of(kind) }
    }

    fn kind(&mut self, replica: &Replica) -> command::Kind {
        let store = &replica.store;
        let members = store.members().filter(|_| self.rng.random()).map(|member| member.to_ref()).collect();
        let sessions = store.session_timers().filter(|_| self.rng.random()).map(|(session, _)| session).collect();
        match self.rng.random_range(0..100) {
            0..3 => command::Kind::FailMembers(MemberList { members }),
            3 => command::Kind::ReapMembers(MemberList { members }),
            4..6 => command::Kind::ExpireSessions(SessionList { sessions }),
            6..11 => {
                command::Kind::Prune(Prune { through_index: store.position().index.saturating_sub(self.pick([0, 9])) })
            }
            11 => command::Kind::Recovered(self.rng.random()),
            12 => {
                let backup = self.backup.replace(replica.snapshot()).unwrap_or_else(|| Replica::new().snapshot());
                self.queued = restoring(self.rng.random(), &backup).into_iter().rev().collect();
                initialize("dc2")
            }
            13..20 => command::Kind::Import(self.import().into()),
            _ => command::Kind::Change(Change::with_results((0..self.pick([1, 1, 1, 3])).map(|_| self.op()))),
        }
    }

    fn op(&mut self) -> Op {
        use Verb::*;
        let verb = self.pick([Set, Set, Set, Set, Set, Set, Ensure, Cas, Get, Delete, DeleteCas]);
        match self.rng.random_range(0..50) {
            0..3 => Op::node(verb, self.node()),
            3..5 => Op::join(self.node()),
            5 => Op::leave(self.node()),
            6..14 => Op::service(verb, self.service()),
            14..21 => {
                let service_id = if self.rng.random() { self.pick(SERVICE_IDS) } else { "" };
                Op::check(verb, check(self.pick(NODES), self.pick(CHECKS), service_id, self.pick(STATUSES)))
            }
            21..23 => Op::resource(verb, intentions(self.pick(SERVICES), &[self.pick(SERVICES)])),
            23..28 => {
                use SessionVerb::*;
                Op::session(self.pick([Create, Create, Create, Renew, Destroy]), self.session())
            }
            28..31 => {
                let alias = self.pick([None, Some(""), Some("Web"), Some("x")]);
                let session = if self.rng.random() { self.pick(SESSIONS) } else { "" };
                Op::resource(verb, prepared(self.pick(SERVICES), alias, session))
            }
            44..48 => Op::resource(verb, self.gateway_entry()),
            48..50 => Op::resource(verb, peering()),
            31 => Op::fire(event(self.pick(TAGS))),
            _ => {
                use KvVerb::*;
                let verb =
                    self.pick([Set, Set, Set, Cas, Lock, Lock, Lock, Unlock, Delete, Delete, DeleteTree, GetTree]);
                Op::kv(verb, KvEntry { session: self.pick(SESSIONS).into(), ..entry(self.pick(KEYS), self.pick(TAGS)) })
            }
        }
    }

    fn node(&mut self) -> Node {
        let id = self.pick([None, Some(1), Some(2), Some(3)]).map(uuid).unwrap_or_default();
        Node { id, address: self.pick(["127.0.0.1", "127.0.0.2"]).into(), ..node(self.pick(NODES)) }
    }

    fn service(&mut self) -> Service {
        let tags = (0..self.pick([0, 1, 2])).map(|_| self.pick(TAGS).into()).collect();
        let plain = Service { tags, ..service(self.pick(NODES), self.pick(SERVICE_IDS), self.pick(SERVICES)) };
        let proxy = Proxy { destination_service_name: self.pick(SERVICES).into(), ..Proxy::default() };
        let gateway =
            self.pick([ServiceKind::MeshGateway, ServiceKind::TerminatingGateway, ServiceKind::IngressGateway]);
        match self.rng.random_range(0..6) {
            4.. => Service { kind: gateway.into(), port: 1, ..plain },
            0 => Service { kind: ServiceKind::ConnectProxy.into(), port: 1, proxy: Some(proxy.into()), ..plain },
            1 => Service { connect_native: true, address: "127.0.0.2".into(), ..plain },
            _ => plain,
        }
    }

    fn gateway_entry(&mut self) -> Resource {
        let (gateway, name) = (self.pick(SERVICES), self.pick(["web", "db", "*"]).to_owned());
        let entry = if name == "*" || self.rng.random() {
            Resource::new(gateway, &TerminatingGateway { services: vec![LinkedService { name, ..Default::default() }] })
        } else {
            let listener = IngressListener {
                port: self.pick([1, 2]),
                services: vec![IngressService { name, ..Default::default() }],
                ..Default::default()
            };
            Resource::new(gateway, &IngressGateway { listeners: vec![listener], ..Default::default() })
        };
        Resource { uid: "first".into(), ..entry }
    }

    /// As an importer sends it: a node's name is spelt one way, and no gateway is among its services.
    fn import(&mut self) -> Import {
        let node = node(self.pick(["a", "ab"]));
        let service = Service { node: node.name.clone(), connect_native: false, ..self.service() };
        let service = Service { kind: if service.proxy.is_some() { service.kind } else { 0 }, ..service };
        let check = Check {
            service_name: service.name.clone(),
            ..check(&node.name, &service.id, &service.id, self.pick(STATUSES))
        };
        let mut import = Import { peering: Some(peering().id()), ..Import::default() };
        match self.rng.random_range(0..3) {
            0 => import.gone.push(service),
            _ => import.instances.push(Instance { node: Some(node), service: Some(service), checks: vec![check] }),
        }
        import
    }

    fn session(&mut self) -> Session {
        Session {
            behavior: self.pick([SessionBehavior::Release, SessionBehavior::Delete]).into(),
            lock_delay_nanos: self.pick([0, 5 * SECOND_NANOS]),
            ttl_nanos: self.pick([0, 10 * SECOND_NANOS]),
            node_checks: (0..self.pick([0, 1])).map(|_| self.pick(CHECKS).into()).collect(),
            ..session(self.pick(SESSIONS), self.pick(NODES))
        }
    }

    fn pick<T: Copy, const N: usize>(&mut self, choices: [T; N]) -> T {
        choices[self.rng.random_range(0..N)]
    }
}
