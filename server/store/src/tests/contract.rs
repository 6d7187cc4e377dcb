//! What must hold after any series of commands.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use legation_proto::{Instance, LIVENESS_CHECK, ResourceType, Row, ServiceSummary, names::fold};

use super::{random::Commands, *};

const SEEDS: u64 = 16;
const COMMANDS: usize = 250;

#[derive(Clone, Debug, PartialEq)]
struct View {
    index: u64,
    rows: BTreeMap<Bytes, Row>,
}

type Views = BTreeMap<Query, View>;

fn views(store: &Store) -> Views {
    let view = |query: Query| {
        let rows: Vec<_> = store.rows(&query).collect();
        assert!(rows.is_sorted_by(|one, next| one.0 < next.0), "{query:?} is out of order");
        if let Some((first, _)) = rows.first() {
            assert!(store.rows_after(&query, first).eq(rows[1..].iter().cloned()), "{query:?} does not resume");
        }
        let view = View { index: store.index_of(&query), rows: rows.into_iter().collect() };
        (query, view)
    };
    random::queries().into_iter().map(view).collect()
}

/// The views as a subscriber would have them, who saw only the touches.
fn patched(before: &Views, replica: &Replica) -> Views {
    let mut views = before.clone();
    for touch in &replica.touched.rows {
        for query in touch.reaches(before) {
            let view = views.get_mut(query).unwrap();
            view.index = view.index.max(touch.index);
            match replica.store.row(query, &touch.key) {
                Some(row) => view.rows.insert(touch.key.clone(), row),
                None => view.rows.remove(&touch.key),
            };
        }
    }
    views
}

#[test]
fn an_index_rises_exactly_when_its_answer_changes_and_touches_say_how() {
    let mut answered = BTreeSet::new();
    for seed in 0..SEEDS {
        let (mut replica, mut commands) = (Replica::new(), Commands::new(seed));
        let mut before = views(&replica.store);
        for step in 0..COMMANDS {
            let command = commands.next(&mut replica);
            let may_undo_itself = matches!(&command.kind, Some(command::Kind::Change(change)) if change.ops.len() > 1);
            let prunes = matches!(command.kind, Some(command::Kind::Prune(_)));
            replica.apply(command);
            let (after, patched) = (views(&replica.store), patched(&before, &replica));
            for (query, now) in &after {
                let (was, context) = (&before[query], (seed, step, query));
                assert!((was.index.max(1)..=replica.store.position().index).contains(&now.index), "{context:?}");
                let may_rise = replica.touched.everything && (now.rows.is_empty() || !prunes) || may_undo_itself;
                if now.rows != was.rows {
                    assert!(now.index > was.index, "{context:?}");
                } else if !may_rise && !matches!(query.kind, Some(Kind::UpstreamsOf(_))) {
                    assert_eq!(now.index, was.index, "{context:?}");
                }
                if !replica.touched.everything {
                    assert_eq!(&patched[query], now, "{context:?}");
                }
                answered.extend((!now.rows.is_empty()).then(|| query.clone()));
            }
            before = after;
        }
    }
    let never_answered = Vec::from_iter(random::queries().into_iter().filter(|query| !answered.contains(query)));
    assert_eq!(never_answered, [Query::new(Kind::KvKey(String::new()))]);
}

#[test]
fn a_replica_that_goes_through_snapshots_stays_identical() {
    for seed in 0..SEEDS {
        let (mut straight, mut commands) = (Replica::new(), Commands::new(seed));
        let mut reloaded = straight.clone();
        for step in 0..COMMANDS {
            let command = commands.next(&mut straight);
            reloaded.unix_millis = straight.unix_millis;
            assert_eq!(straight.apply(command.clone()), reloaded.apply(command), "seed {seed}, step {step}");
            assert_eq!(straight.touched.rows, reloaded.touched.rows, "seed {seed}, step {step}");
            if step % 25 == 0 {
                reloaded.store = Store::read_snapshot(&mut reloaded.snapshot().as_slice()).unwrap();
                assert_eq!(views(&straight.store), views(&reloaded.store), "seed {seed}, step {step}");
            }
        }
        assert_eq!(straight.snapshot(), reloaded.snapshot(), "seed {seed}");
    }
}

#[test]
fn nothing_outlives_or_disagrees_with_what_it_rests_on() {
    for seed in 0..SEEDS {
        let (mut replica, mut commands) = (Replica::new(), Commands::new(seed));
        for _ in 0..COMMANDS {
            let command = commands.next(&mut replica);
            replica.apply(command);
            assert_catalog_is_whole(&replica);
            assert_sessions_are_whole(&replica);
        }
    }
}

fn assert_catalog_is_whole(replica: &Replica) {
    let nodes = replica.read::<Node>(Kind::Nodes(ALL));
    let checks = replica.read::<Check>(Kind::AllChecks(ALL));
    let instances = replica.read::<Instance>(Kind::AllInstances(ALL));
    let services = Vec::from_iter(instances.into_iter().filter_map(|instance| instance.service));
    let names_in_use = services.iter().map(|service| &service.node).chain(checks.iter().map(|check| &check.node));
    for name in names_in_use {
        assert!(nodes.iter().any(|node| node.name == *name));
    }
    for check in checks.iter().filter(|check| !check.service_id.is_empty()) {
        let service = services.iter().find(|service| service.node == check.node && service.id == check.service_id);
        assert_eq!(
            service.map(|service| (&service.name, &service.tags)),
            Some((&check.service_name, &check.service_tags))
        );
    }
    for member in replica.store.members() {
        let holders = replica.read::<Node>(Kind::NodeWithId(member.id.clone()));
        assert_eq!(Vec::from_iter(holders.iter().map(|node| fold(&node.name))), [member.node.as_str()]);
        let liveness = checks.iter().find(|check| check.id == LIVENESS_CHECK && fold(&check.node) == member.node);
        assert_eq!(liveness.map(|check| check.status() == Health::Passing), Some(member.alive));
    }
    let mut unions = BTreeMap::<_, BTreeSet<_>>::new();
    for service in services {
        unions.entry(fold(&service.name)).or_default().extend(service.tags);
    }
    let summaries = replica.read::<ServiceSummary>(Kind::ServiceNames(ALL)).into_iter();
    assert_eq!(unions, summaries.map(|summary| (fold(&summary.name), summary.tags.into_iter().collect())).collect());
}

fn assert_sessions_are_whole(replica: &Replica) {
    let sessions = replica.read::<Session>(Kind::Sessions(ALL));
    for session in &sessions {
        assert!(replica.read::<Node>(Kind::Nodes(ALL)).iter().any(|node| node.name == session.node));
        let checks = replica.read::<Check>(Kind::NodeChecks(session.node.clone()));
        for id in &session.node_checks {
            assert!(checks.iter().any(|check| check.id == *id && check.status() != Health::Critical));
        }
    }
    for entry in replica.read::<KvEntry>(Kind::KvTree(String::new())) {
        assert!(entry.session.is_empty() || sessions.iter().any(|session| session.id == entry.session));
    }
    for resource in replica.read::<Resource>(Kind::Resources(PreparedQuery::TYPE_NAME.into())) {
        assert!(resource.session.is_empty() || sessions.iter().any(|session| session.id == resource.session));
    }
    let timed = sessions.into_iter().filter(|session| session.ttl().is_some()).map(|session| session.id);
    assert!(timed.eq(replica.store.session_timers().map(|(session, _)| session.id)));
}
