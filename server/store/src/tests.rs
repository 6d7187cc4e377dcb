//! Tests through the public interface, and what they share.

mod acl;
mod catalog;
mod chains;
mod commands;
mod contract;
mod events;
mod gateways;
mod kv;
mod log;
mod members;
mod owners;
mod random;
mod resources;
mod restore;
mod sessions;
mod snapshot;
mod status;
mod timeline;
mod touch;
mod virtual_ips;

use legation_proto::{
    All, CaRoot, CaRoots, Change, Check, Command, Event, Health, Initialize, KvEntry, KvVerb, Node, Op, Outcome, Prune,
    Query, RefusalCode, Resource, RestoreChunk, RestoreCommit, RowType, Service, Session, SessionVerb, Verb, command,
    query::Kind,
};
use legation_resources::discovery::PreparedQuery;
use legation_resources::mesh::{IntentionAction, IntentionSource, ServiceIntentions};

use crate::{Store, Touched, version_needed};

const ALL: All = All {};
const SECOND_NANOS: u64 = 1_000_000_000;
const ROOT_KEY: &[u8] = b"not really a key";

/// A store, with the log and the clock that drive it.
#[derive(Clone, Default)]
struct Replica {
    store: Store,
    log_index: u64,
    unix_millis: u64,
    /// By the last command.
    touched: Touched,
}

impl Replica {
    fn new() -> Self {
        Self::in_datacenter("dc1")
    }

    fn in_datacenter(datacenter: &str) -> Self {
        let mut replica = Self { unix_millis: 1_000_000, ..Self::default() };
        replica.run(initialize(datacenter)).accepted().unwrap();
        replica
    }

    fn apply(&mut self, command: Command) -> Outcome {
        self.log_index += 1;
        self.touched = Touched::default();
        self.store
            .apply(self.log_index, Command { unix_millis: self.unix_millis, ..command }, &mut self.touched)
            .unwrap()
    }

    fn run(&mut self, kind: command::Kind) -> Outcome {
        self.apply(command_of(kind))
    }

    fn attempt(&mut self, ops: impl IntoIterator<Item = Op>) -> Outcome {
        self.run(command::Kind::Change(Change::with_results(ops)))
    }

    #[track_caller]
    fn write(&mut self, ops: impl IntoIterator<Item = Op>) -> Outcome {
        self.attempt(ops).accepted().unwrap()
    }

    #[track_caller]
    fn refusal(&mut self, op: Op) -> (RefusalCode, String) {
        let refusal = self.attempt([op]).accepted().unwrap_err();
        (refusal.code(), refusal.message)
    }

    fn prune(&mut self) {
        self.run(command::Kind::Prune(Prune { through_index: self.store.position().index }));
    }

    /// Leaves the store as if it had never had one.
    fn forget_timeline(&mut self) {
        let mut draft = self.store.draft();
        draft.forget_timeline_of(&None);
        self.store.tables = draft.commit(&mut Touched::default());
        self.store.tables.marks.tombstones.remove(&crate::key::Key::query(&Query::new(Kind::Timeline(ALL))));
    }

    fn restore(&mut self, restore: u64, backup: &[u8]) -> Outcome {
        let outcomes = restoring(restore, backup).into_iter().map(|command| self.run(command));
        outcomes.reduce(|_, last| last).unwrap()
    }

    fn read<T: RowType + Clone>(&self, kind: Kind) -> Vec<T> {
        self.store.values(&Query::new(kind)).collect()
    }

    fn index(&self, kind: Kind) -> u64 {
        self.store.index_of(&Query::new(kind))
    }

    fn entry(&self, key: &str) -> Option<KvEntry> {
        self.read(Kind::KvKey(key.into())).pop()
    }

    fn snapshot(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.store.write_snapshot(&mut bytes).unwrap();
        bytes
    }
}

fn command_of(kind: command::Kind) -> Command {
    Command { version: version_needed(&kind), kind: Some(kind), ..Command::default() }
}

fn initialize(datacenter: &str) -> command::Kind {
    let roots = CaRoots { datacenter: datacenter.into(), roots: vec![CaRoot::default()], ..CaRoots::default() };
    command::Kind::Initialize(Initialize {
        epoch: 7,
        roots: Some(roots),
        root_key: ROOT_KEY.into(),
        ..Default::default()
    })
}

fn chunk(restore: u64, offset: u64, data: &[u8]) -> command::Kind {
    command::Kind::RestoreChunk(RestoreChunk { restore, offset, data: data.to_vec().into() })
}

/// The commands that restore a backup, in a few chunks.
fn restoring(restore: u64, backup: &[u8]) -> Vec<command::Kind> {
    let size = backup.len().div_ceil(3);
    let chunks = (0..).step_by(size).zip(backup.chunks(size)).map(|(offset, data)| chunk(restore, offset, data));
    chunks.chain([command::Kind::RestoreCommit(RestoreCommit { restore, length: backup.len() as u64 })]).collect()
}

fn results<T: RowType + Clone>(outcome: &Outcome) -> Vec<T> {
    outcome.results.iter().filter_map(T::in_row).cloned().collect()
}

fn uuid(number: u8) -> String {
    format!("00000000-0000-4000-8000-0000000000{number:02x}")
}

fn node(name: &str) -> Node {
    Node { name: name.into(), address: "127.0.0.1".into(), ..Node::default() }
}

fn node_with_id(name: &str, number: u8) -> Node {
    Node { id: uuid(number), ..node(name) }
}

fn service(node: &str, id: &str, name: &str) -> Service {
    Service { node: node.into(), id: id.into(), name: name.into(), ..Service::default() }
}

fn check(node: &str, id: &str, service_id: &str, status: Health) -> Check {
    Check { node: node.into(), id: id.into(), service_id: service_id.into(), status: status.into(), ..Check::default() }
}

fn entry(key: &str, value: &str) -> KvEntry {
    KvEntry { key: key.into(), value: value.to_owned().into(), ..KvEntry::default() }
}

fn session(id: &str, node: &str) -> Session {
    Session { id: id.into(), node: node.into(), ..Session::default() }
}

fn intentions(destination: &str, sources: &[&str]) -> Resource {
    let action = IntentionAction::Allow.into();
    let source = |&name: &&str| IntentionSource { name: name.into(), action, ..IntentionSource::default() };
    let data = ServiceIntentions { sources: sources.iter().map(source).collect(), jwt: None, members: Vec::new() };
    Resource { uid: "first".into(), ..Resource::new(destination, &data) }
}

fn prepared(name: &str, alias: Option<&str>, session: &str) -> Resource {
    let data = PreparedQuery { service: "web".into(), ..PreparedQuery::default() };
    Resource {
        uid: "first".into(),
        alias: alias.map(Into::into),
        session: session.into(),
        ..Resource::new(name, &data)
    }
}

fn event(name: &str) -> Event {
    Event { id: uuid(1), name: name.into(), ..Event::default() }
}

fn set_node(node: Node) -> Op {
    Op::node(Verb::Set, node)
}

fn set_service(service: Service) -> Op {
    Op::service(Verb::Set, service)
}

fn set_check(check: Check) -> Op {
    Op::check(Verb::Set, check)
}

fn put(key: &str, value: &str) -> Op {
    Op::kv(KvVerb::Set, entry(key, value))
}

fn on_key(verb: KvVerb, key: &str) -> Op {
    Op::kv(verb, entry(key, ""))
}

fn with_session(verb: KvVerb, key: &str, session: &str) -> Op {
    Op::kv(verb, KvEntry { session: session.into(), ..entry(key, session) })
}

fn create(session: Session) -> Op {
    Op::session(SessionVerb::Create, session)
}

fn on_session(verb: SessionVerb, id: &str) -> Op {
    Op::session(verb, session(id, ""))
}
