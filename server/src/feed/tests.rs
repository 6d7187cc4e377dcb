mod acl;
mod mirror;

use legation_proto::{
    Change, Command, Fetch, Initialize, KvEntry, KvVerb, Op, Subscribe, Update, command, down_frame,
    limits::CHUNK_BYTES, query,
};

use super::*;

const EPOCH: u64 = 7;

/// A feed over a store that the test writes to directly.
struct Rig {
    feed: Feed,
    store: Store,
}

impl Rig {
    fn unloaded() -> Self {
        let mut rig = Self { feed: Feed::new("dc1".into()), store: Store::default() };
        let founding = Initialize { epoch: EPOCH, ..crate::ca::found("dc1", std::time::SystemTime::now()).unwrap() };
        rig.apply(command::Kind::Initialize(founding));
        rig
    }

    /// With one link, which has been welcomed.
    fn new() -> (Self, LinkId) {
        let mut rig = Self::unloaded();
        rig.feed.set_loaded();
        let link = rig.hello(Position::default()).0;
        rig.drain(link);
        (rig, link)
    }

    fn apply(&mut self, kind: command::Kind) {
        let (mut touched, command) = (Touched::default(), Command { kind: Some(kind), ..Command::default() });
        let outcome = self.store.apply(self.store.position().index, command, &mut touched).unwrap();
        assert_eq!(outcome.refusals, []);
        self.feed.advance(self.store.clone(), &touched);
    }

    fn kv(&mut self, verb: KvVerb, key: &str, size: usize) {
        let entry = KvEntry { key: key.into(), value: vec![0; size].into(), ..KvEntry::default() };
        self.apply(command::Kind::Change(Change::new([Op::kv(verb, entry)])));
    }

    fn hello(&mut self, seen: Position) -> (LinkId, Option<Work>) {
        let link = self.feed.open(Bearer::default());
        (link, self.feed.handle(link, up_frame::Kind::Hello(seen)))
    }

    fn subscribe(&mut self, link: LinkId, id: u64, prefix: &str, known: Option<Position>) {
        self.feed.handle(
            link,
            up_frame::Kind::Subscribe(Subscribe { id, query: Some(tree(prefix)), known, credential: None }),
        );
    }

    fn confirm(&mut self, link: LinkId, work: Option<Work>) {
        let Some(Work::Confirm(ticket)) = work else { panic!("no confirmation was asked for: {work:?}") };
        self.feed.confirmed(link, ticket, Ok(()));
    }

    fn send_and_confirm(&mut self, link: LinkId, frame: up_frame::Kind) {
        let work = self.feed.handle(link, frame);
        self.confirm(link, work);
    }

    fn drain(&mut self, link: LinkId) -> Vec<down_frame::Kind> {
        let batches = std::iter::from_fn(|| self.feed.poll_transmit(link, Duration::ZERO));
        batches.flat_map(|batch| batch.frames).filter_map(|frame| frame.kind).collect()
    }

    fn updates(&mut self, link: LinkId) -> Vec<Update> {
        let update = |frame| if let down_frame::Kind::Update(update) = frame { Some(update) } else { None };
        self.drain(link).into_iter().filter_map(update).collect()
    }

    fn is_welcomed(&mut self, link: LinkId) -> bool {
        matches!(self.drain(link)[..], [down_frame::Kind::Welcome(_)])
    }
}

fn id_of(frame: down_frame::Kind) -> u64 {
    match frame {
        down_frame::Kind::Update(update) => update.id,
        down_frame::Kind::Reply(reply) => reply.id,
        other => panic!("unexpected {other:?}"),
    }
}

fn tree(prefix: &str) -> Query {
    Query::new(query::Kind::KvTree(prefix.into()))
}

#[test]
fn a_server_that_has_not_replayed_its_log_serves_nothing() {
    let mut rig = Rig::unloaded();
    let (link, _) = rig.hello(Position::default());
    rig.subscribe(link, 1, "", None);
    assert_eq!(rig.drain(link), []);
    rig.feed.set_loaded();
    assert!(matches!(rig.drain(link)[..], [down_frame::Kind::Welcome(_), down_frame::Kind::Update(_)]));
}

#[test]
fn a_server_behind_the_dataplane_waits_until_it_has_caught_up() {
    let (mut rig, _) = Rig::new();
    let (link, _) = rig.hello(Position { epoch: EPOCH, index: rig.store.position().index + 1 });
    assert!(!rig.is_welcomed(link));
    rig.kv(KvVerb::Set, "a", 1);
    assert!(rig.is_welcomed(link));
}

#[test]
fn a_dataplane_from_another_epoch_waits_for_the_leaders_word() {
    let (mut rig, _) = Rig::new();
    let (link, work) = rig.hello(Position { epoch: EPOCH + 1, index: 1 });
    assert!(!rig.is_welcomed(link));
    rig.confirm(link, work);
    assert!(rig.is_welcomed(link));
}

#[test]
fn a_current_view_is_not_sent_again() {
    let (mut rig, link) = Rig::new();
    rig.kv(KvVerb::Set, "a/1", 1);
    rig.subscribe(link, 1, "a/", None);
    let position = rig.updates(link)[0].position;
    rig.kv(KvVerb::Set, "elsewhere", 1);
    rig.subscribe(link, 2, "a/", position);
    assert_eq!(rig.updates(link), [Update { id: 2, position, ..Update::default() }]);
}

#[test]
fn many_changes_of_a_row_reach_a_slow_subscriber_as_one() {
    let (mut rig, link) = Rig::new();
    rig.subscribe(link, 1, "", None);
    rig.drain(link);
    (1..100).for_each(|size| rig.kv(KvVerb::Set, "a", size));
    let [update] = &rig.updates(link)[..] else { panic!("not one update") };
    assert_eq!((update.reset, update.rows.len(), update.position), (false, 1, Some(rig.store.position())));
}

#[test]
fn churn_behind_a_stalled_subscriber_turns_into_a_snapshot() {
    let (mut rig, link) = Rig::new();
    rig.subscribe(link, 1, "", None);
    rig.drain(link);
    for n in 0..300 {
        rig.kv(KvVerb::Set, &n.to_string(), 1);
        rig.kv(KvVerb::Delete, &n.to_string(), 0);
    }
    assert_eq!(
        rig.updates(link),
        [Update { id: 1, reset: true, position: Some(rig.store.position()), ..Update::default() }]
    );
}

#[test]
fn snapshots_take_turns_and_a_barrier_waits_for_those_that_replace_an_answer() {
    let (mut rig, link) = Rig::new();
    for key in ["a/1", "a/2", "a/3", "b/1", "b/2"] {
        rig.kv(KvVerb::Set, key, CHUNK_BYTES * 2 / 3);
    }
    rig.subscribe(link, 1, "a/", None);
    rig.subscribe(link, 2, "b/", Some(Position { epoch: EPOCH, index: 1 }));
    rig.send_and_confirm(link, up_frame::Kind::Barrier(3));
    assert_eq!(rig.drain(link).into_iter().map(id_of).collect::<Vec<_>>(), [1, 2, 1, 2, 3, 1]);
}

#[test]
fn a_first_answer_that_a_barrier_has_passed_is_whole_only_with_what_changed_on_its_way() {
    let (mut rig, link) = Rig::new();
    ["a", "b", "c"].into_iter().for_each(|key| rig.kv(KvVerb::Set, key, CHUNK_BYTES));
    rig.subscribe(link, 1, "", None);
    rig.feed.poll_transmit(link, Duration::ZERO);
    rig.kv(KvVerb::Delete, "a", 0);
    rig.send_and_confirm(link, up_frame::Kind::Barrier(2));
    let frames = rig.drain(link);
    assert_eq!(frames.iter().cloned().map(id_of).collect::<Vec<_>>(), [1, 2, 1, 1]);
    let position = |frame| if let down_frame::Kind::Update(update) = frame { update.position } else { None };
    assert_eq!(frames.into_iter().filter_map(position).collect::<Vec<_>>(), [rig.store.position()]);
}

#[test]
fn a_large_answer_is_read_in_steps_and_misses_no_change_between_them() {
    let (mut rig, link) = Rig::new();
    ["a", "c", "e"].into_iter().for_each(|key| rig.kv(KvVerb::Set, key, topic::LOAD_STEP_BYTES));
    rig.subscribe(link, 1, "", None);
    assert_eq!(rig.feed.poll_transmit(link, Duration::ZERO), Some(DownBatch::default()));
    ["a", "e"].into_iter().for_each(|key| rig.kv(KvVerb::Delete, key, 0));
    ["0", "d"].into_iter().for_each(|key| rig.kv(KvVerb::Set, key, 1));
    let sent = rig.updates(link).into_iter().flat_map(|update| update.rows).map(|change| change.key);
    assert!(sent.eq(rig.store.rows(&tree("")).map(|(key, _)| key)));
}

#[test]
fn a_deletion_reaches_a_view_whose_rows_were_never_read() {
    let (mut rig, link) = Rig::new();
    rig.kv(KvVerb::Set, "a", 1);
    rig.subscribe(link, 1, "", Some(rig.store.position()));
    rig.drain(link);
    assert!(rig.feed.topics[&tree("")].rows.is_empty());
    rig.kv(KvVerb::Delete, "a", 0);
    let [update] = &rig.updates(link)[..] else { panic!("not one update") };
    assert_eq!((update.reset, update.rows.len(), update.rows[0].row.len()), (false, 1, 0));
}

#[test]
fn progress_never_vouches_for_changes_that_are_still_to_be_sent() {
    let (mut rig, link) = Rig::new();
    rig.subscribe(link, 1, "", None);
    rig.drain(link);
    ["a", "b", "c"].into_iter().for_each(|key| rig.kv(KvVerb::Set, key, CHUNK_BYTES));
    rig.feed.handle(link, up_frame::Kind::Heartbeat(9));
    let is_progress = |frame: &down_frame::Kind| matches!(frame, down_frame::Kind::Progress(_));
    assert_eq!(rig.drain(link).iter().map(is_progress).collect::<Vec<_>>(), [false, false, false, true]);
}

#[test]
fn nothing_is_kept_for_a_finished_fetch_or_a_closed_link() {
    let (mut rig, link) = Rig::new();
    rig.send_and_confirm(link, up_frame::Kind::Fetch(Fetch { id: 1, query: Some(tree("a")), credential: None }));
    rig.subscribe(link, 2, "b", None);
    assert_eq!(rig.updates(link).len(), 2);
    assert_eq!(rig.feed.topics.keys().collect::<Vec<_>>(), [&tree("b")]);
    rig.feed.close(link);
    assert!(rig.feed.topics.is_empty() && rig.feed.holders.is_empty());
}

#[test]
fn a_dataplane_that_reads_no_replies_is_not_read_from() {
    let (mut rig, link) = Rig::new();
    let mut sent = 0;
    while rig.feed.wants_input(link) {
        sent += 1;
        rig.send_and_confirm(link, up_frame::Kind::Barrier(sent));
    }
    assert_eq!(sent as usize, legation_proto::limits::CALLS_PER_LINK);
    rig.drain(link);
    assert!(rig.feed.wants_input(link));
}

#[test]
fn an_inquiry_reaches_only_its_node_and_only_until_it_is_withdrawn() {
    let (mut rig, other) = Rig::new();
    let link = rig.feed.open(Bearer { node_id: "edge".into(), ..Bearer::default() });
    let nodes = ["edge", "absent"].map(|node| (node.to_owned(), legation_proto::Inquiry::default())).into();
    assert!(rig.feed.inquire(1, &nodes).is_empty(), "the link has not been welcomed");
    rig.feed.handle(link, up_frame::Kind::Hello(Position::default()));
    assert!(rig.is_welcomed(link));

    assert_eq!([2, 3].map(|id| rig.feed.inquire(id, &nodes)), [["edge"]; 2]);
    rig.feed.withdraw(2);
    assert!(matches!(&rig.drain(link)[..], [down_frame::Kind::Inquiry(inquiry)] if inquiry.id == 3));
    assert_eq!(rig.drain(other), []);
}
