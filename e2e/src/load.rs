//! Clients that keep working while a test breaks things.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crate::{Http, Node, eventually, eventually_some};

/// A client rests for as long as its last call took, within these bounds, so a busy machine keeps time for the servers.
const SHORTEST_REST: Duration = Duration::from_millis(10);
const LONGEST_REST: Duration = Duration::from_millis(250);

/// Runs `body` while each client is called over and over, on a thread of its own. A client's panic fails the test.
pub fn repeating<T>(clients: impl IntoIterator<Item = impl FnMut() + Send>, body: impl FnOnce() -> T) -> T {
    struct SetOnDrop<'a>(&'a AtomicBool);
    impl Drop for SetOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }

    let done = &AtomicBool::new(false);
    thread::scope(|scope| {
        let _done = SetOnDrop(done);
        for mut client in clients {
            scope.spawn(move || {
                while !done.load(Ordering::Relaxed) {
                    let began = Instant::now();
                    client();
                    thread::sleep(began.elapsed().clamp(SHORTEST_REST, LONGEST_REST));
                }
            });
        }
        body()
    })
}

/// Waits until `count` has risen by `more`. However slow the machine, it fails only if the count stands still.
#[track_caller]
pub fn wait_for_progress(what: &str, more: usize, count: impl Fn() -> usize) {
    let start = count();
    for step in 1..=more {
        eventually(&format!("{what}, {step} of {more}"), || count() >= start + step);
    }
}

/// Creates one new key after another, and remembers which were acknowledged.
pub struct Writer {
    http: Http,
    prefix: String,
    value: String,
    next: AtomicUsize,
    outcomes: Mutex<Outcomes>,
}

#[derive(Default)]
struct Outcomes {
    acknowledged: BTreeSet<String>,
    failures: Vec<String>,
}

impl Writer {
    /// A writer through `dataplane`, of keys under that dataplane's name.
    pub fn new(dataplane: &Node) -> Self {
        Self::of_size(dataplane, 8)
    }

    /// The same, with values of this many bytes.
    pub fn of_size(dataplane: &Node, bytes: usize) -> Self {
        let (http, prefix) = (dataplane.http(), format!("{}/", dataplane.name()));
        Self { http, prefix, value: "v".repeat(bytes), next: AtomicUsize::new(0), outcomes: Mutex::default() }
    }

    /// Tries to create one key. The write is conditional, so a second application of it would show.
    pub fn write(&self) {
        let key = format!("{}{}", self.prefix, self.next.fetch_add(1, Ordering::Relaxed));
        match self.http.try_send("PUT", &format!("/v1/kv/{key}?cas=0"), &self.value) {
            Ok(reply) if reply.status == 200 => {
                assert_eq!(reply.json(), true, "the write of {key} was applied twice");
                self.outcomes().acknowledged.insert(key);
            }
            Ok(reply) => self.outcomes().failures.push(format!("{}: {}", reply.status, reply.text())),
            Err(error) => self.outcomes().failures.push(error.to_string()),
        }
    }

    /// Creates `count` keys, all of which must be acknowledged.
    #[track_caller]
    pub fn write_all(&self, count: usize) {
        let earlier = self.failures().len();
        (0..count).for_each(|_| self.write());
        assert_eq!(self.failures()[earlier..], [""; 0]);
    }

    /// Waits until other threads have had `count` more writes acknowledged.
    #[track_caller]
    pub fn wait_for(&self, count: usize) {
        wait_for_progress("writes are acknowledged", count, || self.acknowledged());
    }

    /// How many writes were acknowledged.
    pub fn acknowledged(&self) -> usize {
        self.outcomes().acknowledged.len()
    }

    /// What each of the other writes met with.
    pub fn failures(&self) -> Vec<String> {
        self.outcomes().failures.clone()
    }

    /// Checks that the first answer which `dataplane` gives has every key that was acknowledged.
    #[track_caller]
    pub fn assert_nothing_lost(&self, dataplane: &Node) {
        let (expected, path) = (self.outcomes().acknowledged.clone(), format!("/v1/kv/{}?keys", self.prefix));
        let reply = eventually_some("an answer", || Some(dataplane.http().get(&path)).filter(|it| it.status < 500));
        let found: BTreeSet<String> = serde_json::from_value(reply.json()).expect("keys are strings");
        let lost: Vec<_> = expected.difference(&found).collect();
        assert!(lost.is_empty(), "{} of {} acknowledged writes are lost: {lost:?}", lost.len(), expected.len());
    }

    fn outcomes(&self) -> MutexGuard<'_, Outcomes> {
        self.outcomes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
