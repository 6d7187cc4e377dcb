//! The committed log, and the truth that everything else is checked against.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Instant, SystemTime};

use legation_proto::{Call, Command, Outcome, Query, call, command::Kind};
use legation_server::feed::Work;
use legation_store::{Store, Touched};
use legation_uplink::Answer;

pub(crate) struct History {
    pub(crate) log: Vec<Command>,
    pub(crate) head: Store,
    /// The store after each entry, by its index.
    stores: BTreeMap<u64, Store>,
    /// The store's index as it was at each time.
    indexes: BTreeMap<Instant, u64>,
    effective_requests: BTreeSet<(u64, u64)>,
}

impl History {
    pub(crate) fn new(now: Instant) -> Self {
        let head = Store::default();
        let stores = [(head.position().index, head.clone())].into();
        let mut history =
            Self { log: Vec::new(), head, stores, indexes: BTreeMap::new(), effective_requests: BTreeSet::new() };
        let founding = legation_server::ca::found("dc1", SystemTime::now()).expect("a CA can be made");
        history.commit(Command { kind: Some(Kind::Initialize(founding)), ..Command::default() }, now);
        history
    }

    /// Appends a command, and checks that no request takes effect twice.
    pub(crate) fn commit(&mut self, command: Command, now: Instant) -> Outcome {
        self.log.push(command.clone());
        let (request, mut touched) = (command.request, Touched::default());
        let outcome = self.head.apply(self.log.len() as u64, command, &mut touched).expect("the command is known");
        if let Some(request) = request.filter(|_| !touched.rows.is_empty()) {
            assert!(self.effective_requests.insert((request.boot, request.sequence)), "{request:?} was applied twice");
        }
        self.stores.insert(self.head.position().index, self.head.clone());
        self.indexes.insert(now, self.head.position().index);
        outcome
    }

    /// Whether the work is a write that has taken effect already.
    pub(crate) fn has_request_of(&self, work: &Work) -> bool {
        let Work::Call(Call { kind: Some(call::Kind::Write(write)), .. }) = work else { return false };
        write.request.is_some_and(|request| self.effective_requests.contains(&(request.boot, request.sequence)))
    }

    /// The answer must be the store's own, at the answer's index.
    pub(crate) fn assert_true(&self, query: &Query, answer: &Answer) {
        assert!((1..=self.head.position().index).contains(&answer.index()), "{query:?} has index {}", answer.index());
        let expected = self.store_at(answer.index()).rows(query).map(|(_, row)| row);
        let rows = answer.entries().map(|entry| entry.row().clone());
        assert!(rows.eq(expected), "{query:?} differs from the store at index {}", answer.index());
    }

    /// The answer must have everything that was committed before this time.
    pub(crate) fn assert_current_at(&self, time: Instant, query: &Query, answer: &Answer, claim: &str) {
        let Some((_, &index)) = self.indexes.range(..time).next_back() else { return };
        let due = self.store_at(index).index_of(query);
        assert!(answer.index() >= due, "{claim}, but {query:?} is at index {} and not {due}", answer.index());
    }

    fn store_at(&self, index: u64) -> &Store {
        self.stores.range(..=index).next_back().expect("the empty store has the lowest index").1
    }
}
