use legation_proto::{DownFrame, KvEntry, Progress, Query, RefusalCode, Row, RowChange, Welcome, query};

use super::*;

const SECOND: Duration = Duration::from_secs(1);

fn at(index: u64) -> Position {
    Position { epoch: 7, index }
}

fn tree() -> Query {
    Query::new(query::Kind::KvTree(String::new()))
}

fn update(id: u64, reset: bool, keys: &[&'static str], position: Option<Position>) -> down_frame::Kind {
    let row = |&key: &&'static str| RowChange {
        key: key.into(),
        row: Row::from(KvEntry { key: key.into(), ..KvEntry::default() }).encode_to_vec().into(),
    };
    down_frame::Kind::Update(Update { id, reset, rows: keys.iter().map(row).collect(), position, ..Update::default() })
}

fn progress(heartbeat: u64, leader_contact_millis: u64) -> Progress {
    Progress { heartbeat, position: Some(at(1)), leader_contact_millis, lags: Vec::new() }
}

fn reply(id: u64, kind: reply::Kind) -> down_frame::Kind {
    down_frame::Kind::Reply(Reply { id, kind: Some(kind) })
}

/// A session on a welcomed stream, with a clock that the test moves.
struct Rig {
    session: Session,
    now: Instant,
}

impl Rig {
    fn new() -> Self {
        let mut rig = Self { session: Session::new(42, Position::default()), now: Instant::now() };
        rig.reconnect();
        rig
    }

    fn reconnect(&mut self) -> Vec<up_frame::Kind> {
        self.session.connected(self.now);
        let sent = self.sent();
        self.receive(down_frame::Kind::Welcome(Welcome { progress: Some(progress(0, 0)), ..Welcome::default() }));
        sent
    }

    fn sent(&mut self) -> Vec<up_frame::Kind> {
        let batch = self.session.poll_transmit(self.now).unwrap_or_default();
        batch.frames.into_iter().filter_map(|frame| frame.kind).collect()
    }

    fn receive(&mut self, kind: down_frame::Kind) -> Vec<Event> {
        self.session.handle(DownBatch { frames: vec![DownFrame { kind: Some(kind) }] }, self.now).unwrap();
        std::iter::from_fn(|| self.session.poll_event()).collect()
    }

    fn loaded_view(&mut self) -> u64 {
        let id = self.session.subscribe(tree().into(), None);
        self.sent();
        self.receive(update(id, true, &["a"], Some(at(5))));
        id
    }

    fn keys(&self) -> Vec<&str> {
        self.session.views().flat_map(|(.., answer)| answer.rows::<KvEntry>()).map(|entry| &*entry.key).collect()
    }
}

#[test]
fn a_snapshot_shows_only_once_it_is_whole() {
    let mut rig = Rig::new();
    let id = rig.loaded_view();
    assert!(rig.receive(update(id, true, &["b"], None)).is_empty());
    assert_eq!(rig.keys(), ["a"]);
    rig.receive(update(id, false, &["c"], Some(at(9))));
    assert_eq!(rig.keys(), ["b", "c"]);
}

#[test]
fn a_new_stream_names_what_is_held_and_forgets_half_a_snapshot() {
    let mut rig = Rig::new();
    let id = rig.loaded_view();
    rig.receive(update(id, true, &["b"], None));
    let subscribe = Subscribe { id, query: Some(tree()), known: Some(at(5)), credential: None };
    assert_eq!(rig.reconnect(), [up_frame::Kind::Hello(at(5)), up_frame::Kind::Subscribe(subscribe)]);
    rig.receive(update(id, false, &[], Some(at(5))));
    assert_eq!(rig.keys(), ["a"]);
}

#[test]
fn reads_share_only_a_barrier_that_is_not_yet_sent() {
    let mut rig = Rig::new();
    let first = rig.session.barrier();
    assert_eq!(rig.session.barrier(), first);
    assert_eq!(rig.sent(), [up_frame::Kind::Barrier(first)]);

    let second = rig.session.barrier();
    assert_ne!(second, first);
    assert_eq!(rig.sent(), []);
    rig.receive(reply(first, reply::Kind::BarrierPassed(at(1))));
    assert_eq!(rig.sent(), [up_frame::Kind::Barrier(second)]);
}

#[test]
fn a_write_keeps_its_name_on_a_new_stream_and_an_abandoned_one_raises_the_floor() {
    let request_ids = |frames: Vec<up_frame::Kind>| -> Vec<(u64, u64, u64)> {
        let named = frames.into_iter().filter_map(|frame| match frame {
            up_frame::Kind::Call(Call { kind: Some(call::Kind::Write(write)), .. }) => write.request,
            _ => None,
        });
        named.map(|request| (request.boot, request.sequence, request.floor)).collect()
    };
    let mut rig = Rig::new();
    let (first, second) =
        (rig.session.write(Change::default(), Arc::default()), rig.session.write(Change::default(), Arc::default()));
    assert_eq!(request_ids(rig.sent()), [(42, first, first), (42, second, first)]);
    rig.session.cancel(first);
    assert_eq!(request_ids(rig.reconnect()), [(42, second, second)]);
}

#[test]
fn age_counts_the_servers_lag_and_the_time_on_the_way() {
    let mut rig = Rig::new();
    let id = rig.loaded_view();
    rig.now += 10 * SECOND;
    assert_eq!(rig.sent(), [up_frame::Kind::Heartbeat(1)]);
    rig.now += 3 * SECOND;
    rig.receive(down_frame::Kind::Progress(progress(1, 1000)));
    assert_eq!(rig.session.age(id, rig.now), Some(4 * SECOND));
}

#[test]
fn a_view_goes_on_ageing_until_a_new_stream_confirms_it() {
    let mut rig = Rig::new();
    let id = rig.loaded_view();
    rig.session.disconnected();
    rig.now += 60 * SECOND;
    rig.reconnect();
    assert_eq!(rig.session.age(id, rig.now), Some(60 * SECOND));
    rig.receive(update(id, false, &[], Some(at(5))));
    assert_eq!(rig.session.age(id, rig.now), Some(Duration::ZERO));
}

#[test]
fn a_stall_is_noticed_sooner_while_a_caller_waits() {
    for (waiting, noticed_after_millis) in [(true, 700), (false, 5500)] {
        let mut rig = Rig::new();
        let start = rig.now;
        if waiting {
            rig.session.barrier();
        }
        while rig.session.trouble(rig.now).is_none() {
            rig.now += SECOND / 10;
            rig.sent();
        }
        assert_eq!(rig.session.trouble(rig.now), Some(Trouble::Silent));
        assert_eq!((rig.now - start).as_millis(), noticed_after_millis);
    }
}

#[test]
fn a_server_that_has_lost_its_leader_is_trouble() {
    let mut rig = Rig::new();
    rig.receive(down_frame::Kind::Progress(progress(1, 5000)));
    assert_eq!(rig.session.trouble(rig.now), Some(Trouble::Leaderless));
}

#[test]
fn a_refused_view_is_asked_for_again() {
    let mut rig = Rig::new();
    let id = rig.session.subscribe(tree().into(), None);
    let asked = rig.sent();
    let events = rig.receive(reply(id, reply::Kind::Refusal(Refusal::invalid("no"))));
    assert!(matches!(events[..], [Event::View(_, Err(_))]));
    rig.receive(down_frame::Kind::Progress(progress(1, 0)));
    assert_eq!(rig.sent(), asked);
}

#[test]
fn a_transfer_from_before_a_restore_does_not_bring_its_epoch_back() {
    let mut rig = Rig::new();
    let (first, second) = (rig.loaded_view(), rig.loaded_view());
    let restored = Position { epoch: 8, index: 20 };
    rig.receive(update(first, true, &["b"], Some(restored)));
    rig.receive(update(second, false, &["c"], Some(at(6))));
    assert_eq!(rig.session.newest(), restored);
}

#[test]
fn an_order_that_was_sent_twice_and_then_refused_may_have_taken_effect() {
    for (fails_over, expected) in [(false, RefusalCode::Conflict), (true, RefusalCode::Unavailable)] {
        let mut rig = Rig::new();
        let id = rig.session.call(call::Kind::Operator(Default::default()), Arc::default());
        rig.sent();
        if fails_over {
            rig.reconnect();
        }
        let events = rig.receive(reply(id, reply::Kind::Refusal(Refusal::new(RefusalCode::Conflict, "no"))));
        assert!(matches!(&events[..], [Event::Replied(_, reply::Kind::Refusal(no))] if no.code() == expected));
    }
}

#[test]
fn heartbeats_come_twice_as_often_for_a_while_after_a_read() {
    let mut rig = Rig::new();
    assert_eq!(rig.session.quiet_until(), Some(rig.now + 4 * SECOND));
    assert_eq!([(); 2].map(|()| rig.session.note_read(rig.now)), [true, false]);
    rig.reconnect();
    assert_eq!(rig.session.quiet_until(), Some(rig.now + 2 * SECOND));
    rig.now += 11 * 60 * SECOND;
    rig.sent();
    rig.receive(down_frame::Kind::Progress(progress(1, 0)));
    assert_eq!(rig.session.quiet_until(), Some(rig.now + 4 * SECOND));
}

#[test]
fn a_first_answer_that_a_barrier_has_passed_cannot_come_from_a_server_behind_it() {
    let mut rig = Rig::new();
    rig.session.subscribe(tree().into(), None);
    let barrier = rig.session.barrier();
    rig.sent();
    rig.receive(reply(barrier, reply::Kind::BarrierPassed(at(9))));
    assert_eq!(rig.reconnect()[0], up_frame::Kind::Hello(at(9)));
}

fn abroad() -> Question {
    Question { credential: Credential::default().in_datacenter("west").into(), query: tree() }
}

#[test]
fn another_datacenters_position_is_not_taken_for_this_ones() {
    let mut rig = Rig::new();
    let id = rig.session.subscribe(abroad(), None);
    assert!(
        matches!(&rig.sent()[..], [up_frame::Kind::Subscribe(it)] if it.credential.as_ref().unwrap().datacenter == "west")
    );
    rig.receive(update(id, true, &["a"], Some(Position { epoch: 9, index: 900 })));
    assert_eq!((rig.keys(), rig.session.newest()), (vec!["a"], at(1)));
}

#[test]
fn a_view_of_another_cluster_is_as_old_as_the_servers_copy_of_it() {
    let (mut rig, peer) = (Rig::new(), legation_proto::Tenancy::of_peer(&None, "far"));
    let ids =
        [tree().into(), abroad(), Query::health("api").within(&peer).into()].map(|it| rig.session.subscribe(it, None));
    rig.sent();
    ids.iter().for_each(|id| drop(rig.receive(update(*id, true, &[], Some(at(5))))));
    let lags =
        vec![Lag { datacenter: "west".into(), peer: None, millis: 8000 }, Lag { peer, millis: 3000, ..Lag::default() }];
    rig.receive(down_frame::Kind::Progress(Progress { lags, ..progress(0, 0) }));
    assert_eq!(ids.map(|id| rig.session.age(id, rig.now)), [0, 8, 3].map(|seconds| Some(seconds * SECOND)));
    assert_eq!(rig.session.clusters_behind(5 * SECOND), [Lag { datacenter: "west".into(), ..Lag::default() }]);
}
