//! Random queries and changes over a few names, so that they often meet.

use legation_proto::{All, Change, Check, Health, KvEntry, KvVerb, Node, Op, Query, Service, Verb, query::Kind};
use rand::{RngExt, rngs::StdRng, seq::IndexedRandom};

const KEYS: [&str; 6] = ["a", "a/1", "a/2", "a/3", "b/1", "b/2"];
const PREFIXES: [&str; 4] = ["", "a", "a/", "b/"];
const NODES: [&str; 3] = ["host1", "Host1", "host2"];
const SERVICES: [&str; 3] = ["web", "Web", "db"];
/// Two of these do not fit one chunk.
const LARGE_VALUE: usize = 40_000;

fn pick(rng: &mut StdRng, names: &[&str]) -> String {
    names.choose(rng).copied().unwrap_or_default().into()
}

pub(crate) fn query(rng: &mut StdRng) -> Query {
    Query::new(match rng.random_range(0..9) {
        0 => Kind::KvKey(pick(rng, &KEYS)),
        1 | 2 => Kind::KvTree(pick(rng, &PREFIXES)),
        3 => Kind::KvKeys(pick(rng, &PREFIXES)),
        4 => Kind::Nodes(All {}),
        5 => Kind::ServiceNames(All {}),
        6 => Kind::ChecksWithStatus(Health::Critical.into()),
        7 => Kind::NodeContents(pick(rng, &NODES)),
        _ => return Query::health(&pick(rng, &SERVICES)),
    })
}

pub(crate) fn change(rng: &mut StdRng) -> Change {
    let size = if rng.random_bool(0.4) { LARGE_VALUE } else { 1 };
    let entry =
        KvEntry { key: pick(rng, &KEYS), flags: rng.random(), value: vec![0; size].into(), ..KvEntry::default() };
    let node = Node { name: pick(rng, &NODES), address: "127.0.0.2".into(), ..Node::default() };
    let service = Service {
        node: node.name.clone(),
        id: pick(rng, &["one", "two"]),
        name: pick(rng, &SERVICES),
        port: rng.random_range(1..4),
        ..Service::default()
    };
    let check = Check {
        node: node.name.clone(),
        id: format!("of-{}", service.id),
        service_id: service.id.clone(),
        status: rng.random_range(0..3),
        ..Check::default()
    };
    Change::new(match rng.random_range(0..12) {
        0..5 => vec![Op::kv(KvVerb::Set, entry)],
        5 => vec![Op::kv(KvVerb::Delete, entry)],
        6 => vec![Op::kv(KvVerb::DeleteTree, KvEntry { key: pick(rng, &PREFIXES[2..]), ..KvEntry::default() })],
        7..10 => vec![Op::node(Verb::Set, node), Op::service(Verb::Set, service), Op::check(Verb::Set, check)],
        10 => vec![Op::service(Verb::Delete, service)],
        _ => vec![Op::node(Verb::Delete, node)],
    })
}
