use std::collections::{BTreeMap, BTreeSet};

use legation_proto::{AclMode, Instance, Proxy, ResourceType, ServiceKind, VirtualIp};
use legation_resources::{acl::Mode, mesh::intentions::Intentions};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::*;
use crate::{record::Record, stored::VirtualIpCounter, tables::upstreams::may_call};

fn proxy(id: &str, destination: &str) -> Service {
    let proxy = Some(Proxy { destination_service_name: destination.into(), ..Proxy::default() }.into());
    Service { kind: ServiceKind::ConnectProxy.into(), port: 21000, proxy, ..service("edge", id, "proxy") }
}

fn remove(id: &str) -> Op {
    Op::service(Verb::Delete, service("edge", id, ""))
}

fn set_mode(mode: AclMode) -> Op {
    Op::resource(Verb::Set, Resource { uid: "uid".into(), ..Resource::new(Mode::NAME, &Mode { mode: mode.into() }) })
}

impl Replica {
    fn with_proxies(services: &[&str]) -> Self {
        let mut replica = Self::new();
        replica.write([set_node(node("edge"))]);
        for name in services {
            replica.write([set_service(proxy(name, name))]);
        }
        replica
    }

    /// Empty if it has none.
    fn virtual_ip(&self, service: &str) -> String {
        self.read::<VirtualIp>(Kind::VirtualIp(service.into())).pop().unwrap_or_default().address
    }
}

#[test]
fn an_address_lasts_while_any_instance_needs_it_and_is_not_given_out_again() {
    let mut replica = Replica::with_proxies(&["web"]);
    let native = Service { connect_native: true, ..service("edge", "db", "db") };
    replica.write([proxy("other", "WEB"), native, service("edge", "plain", "plain")].map(set_service));
    assert_eq!(["Web", "db", "plain"].map(|name| replica.virtual_ip(name)), ["240.0.0.1", "240.0.0.2", ""]);

    replica.write([remove("web")]);
    replica.write([remove("other"), set_service(proxy("third", "web"))]);
    assert_eq!(replica.virtual_ip("web"), "240.0.0.1");
    replica.write([set_service(proxy("third", "api"))]);
    assert_eq!(["web", "api"].map(|name| replica.virtual_ip(name)), ["", "240.0.0.3"]);
    replica.write([Op::node(Verb::Delete, node("edge"))]);
    assert!(!replica.store.tables.records().any(|record| matches!(record, Record::VirtualIp(_))));
}

#[test]
fn callers_see_the_address_and_the_nodes_own_dataplane_sees_what_it_wrote() {
    let replica = Replica::with_proxies(&["web"]);
    let tag = |service: &Service| service.tagged_addresses.get(VirtualIp::TAG).map(|at| (at.address.clone(), at.port));
    let instance = replica.read::<Instance>(Query::mesh_health("web").kind.unwrap()).remove(0);
    let [listed, own] =
        [Kind::NodeServices, Kind::NodeContents].map(|kind| replica.read::<Service>(kind("edge".into())));
    let shown = Some(("240.0.0.1".to_owned(), 21000));
    assert_eq!([&instance.service.unwrap(), &listed[0], &own[0]].map(tag), [shown.clone(), shown, None]);
}

#[test]
fn a_restore_keeps_its_addresses_and_skips_those_given_out_since() {
    let mut replica = Replica::with_proxies(&["web"]);
    let backup = replica.snapshot();
    replica.write([remove("web"), set_service(proxy("db", "db"))]);
    replica.restore(8, &backup).accepted().unwrap();
    replica.write([set_service(proxy("api", "api"))]);
    assert_eq!(["web", "db", "api"].map(|name| replica.virtual_ip(name)), ["240.0.0.1", "", "240.0.0.3"]);
}

#[test]
fn addresses_come_round_past_those_in_use() {
    let mut replica = Replica::with_proxies(&["web"]);
    replica.store.tables.load(&VirtualIpCounter { next_serial: VirtualIp::COUNT - 1 }.into());
    replica.write([proxy("a", "a"), proxy("b", "b")].map(set_service));
    assert_eq!(["a", "b"].map(|name| replica.virtual_ip(name)), ["240.255.255.255", "240.0.0.2"]);
}

#[test]
fn a_change_touches_only_the_callers_and_services_that_it_names() {
    let mut replica = Replica::with_proxies(&["web", "api", "db"]);
    replica.write([set_mode(AclMode::Deny), Op::resource(Verb::Set, intentions("db", &["api"]))]);
    let mut touched_by = |op| {
        replica.write([op]);
        let callers = replica.touched.rows.iter().filter_map(|touch| match &touch.query.kind {
            Some(Kind::UpstreamsOf(caller)) => Some(caller.clone()),
            _ => None,
        });
        callers.collect::<Vec<_>>()
    };
    assert_eq!(touched_by(Op::resource(Verb::Set, intentions("db", &["api", "Web"]))), ["web"]);
    assert_eq!(touched_by(set_service(proxy("second", "db"))), [""; 0]);
    assert_eq!(touched_by(set_service(proxy("new", "new"))), [""; 0]);
    assert_eq!(touched_by(Op::resource(Verb::Set, intentions("new", &["*"]))), ["*"]);
}

#[test]
fn upstreams_are_what_the_intentions_allow_and_touches_keep_them_so() {
    const NAMES: [&str; 4] = ["a", "b", "c", "*"];
    let query = |caller: &str| Query::new(Kind::UpstreamsOf(caller.into()));
    for seed in 0..8 {
        let (mut replica, mut rng) = (Replica::with_proxies(&[]), StdRng::seed_from_u64(seed));
        let mut views = BTreeMap::from_iter(["a", "b", "stranger"].map(|caller| (query(caller), BTreeSet::new())));
        for step in 0..150 {
            let (service, destination) = (NAMES[rng.random_range(0..3)], NAMES[rng.random_range(0..4)]);
            let sources = NAMES.iter().filter_map(|&name| {
                let action = *[IntentionAction::Allow, IntentionAction::Deny].get(rng.random_range(0..4))?;
                Some(IntentionSource { name: name.into(), action: action.into(), ..IntentionSource::default() })
            });
            let entry = ServiceIntentions { sources: sources.collect(), jwt: None, members: Vec::new() };
            let entry = Resource { uid: "first".into(), ..Resource::new(destination, &entry) };
            replica.attempt([match rng.random_range(0..10) {
                0..3 => set_service(proxy(service, service)),
                3 => remove(service),
                4 => set_mode(if rng.random() { AclMode::Allow } else { AclMode::Deny }),
                5 => Op::resource(Verb::Delete, entry),
                _ => Op::resource(Verb::Set, entry),
            }]);

            for touch in &replica.touched.rows {
                for query in Vec::from_iter(touch.reaches(&views).into_iter().cloned()) {
                    assert_eq!(replica.store.index_of(&query), touch.index);
                    let view = views.get_mut(&query).unwrap();
                    match replica.store.row(&query, &touch.key) {
                        Some(_) => view.insert(touch.key.clone()),
                        None => view.remove(&touch.key),
                    };
                }
            }
            for caller in ["a", "b", "stranger"] {
                let listed = replica.read::<VirtualIp>(Kind::UpstreamsOf(caller.into()));
                let listed = Vec::from_iter(listed.iter().map(|ip| ip.service.as_str()));
                assert_eq!(listed, Vec::from_iter(NAMES.into_iter().filter(|to| is_callable(&replica, caller, to))));
                let keys = replica.store.rows(&query(caller)).map(|(key, _)| key);
                assert_eq!(views[&query(caller)], keys.collect(), "seed {seed}, step {step}, {caller}");
            }
        }
    }
}

fn is_callable(replica: &Replica, caller: &str, service: &str) -> bool {
    let entries = replica.read::<Resource>(Kind::Resources(ServiceIntentions::TYPE_NAME.into()));
    let entry = |name| entries.iter().find(|it| it.name == name).and_then(Resource::data_as).unwrap_or_default();
    let default_allow = replica.store.acl_mode() != Some(AclMode::Deny);
    let intentions = Intentions { named: entry(service), wildcard: entry("*"), default_allow, ..Intentions::default() };
    caller != service && !replica.virtual_ip(service).is_empty() && may_call(&intentions, &None, caller)
}
