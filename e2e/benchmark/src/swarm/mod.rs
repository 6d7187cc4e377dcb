//! Thousands of dataplanes without their listeners: each is the real uplink and local state, with a link of its own.
//!
//! They live in child processes, so that their work is not in the way of the clock. One is enough unless the limit on
//! open files says otherwise.

mod member;
mod shard;
mod stalled;

use std::env;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Resource, getrlimit};
use serde::de::DeserializeOwned;

pub(crate) use member::{Home, Member, WATCHED};
use shard::{Assignment, Question};
pub(crate) use shard::{INSTANCES_EACH, UPSTREAMS, serve_shard};
pub(crate) use stalled::Stalled;

/// A link holds one, and while it looks for another it may try both transports.
const FILES_PER_LINK: usize = 3;
const SPARE_FILES: usize = 256;
const POLL: Duration = Duration::from_millis(100);

pub(crate) struct Swarm(Vec<Shard>);

struct Shard {
    process: Child,
    answers: BufReader<ChildStdout>,
}

impl Swarm {
    /// Starts `size` members, of which `subscribers` have [`WATCHED`] among their upstreams. It waits for none.
    pub(crate) fn spawn(home: &Home, size: usize, subscribers: usize) -> Self {
        let files = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |files| files as usize);
        let shards = size.div_ceil((files.saturating_sub(SPARE_FILES) / FILES_PER_LINK).max(1));
        let spawn = |shard| {
            let assignment = Assignment { home: home.clone(), size, subscribers, shard, shards };
            let mut process = Command::new(env::current_exe().expect("the program knows its path"))
                .args(["--shard", &serde_json::to_string(&assignment).expect("it is plain data")])
                // Each link has a receive buffer of 3 MB that it hardly touches. Mapped afresh, the rest costs nothing.
                .env("MALLOC_MMAP_THRESHOLD_", "1048576")
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
                .expect("this program can be run");
            Shard { answers: BufReader::new(process.stdout.take().expect("it is piped")), process }
        };
        Self((0..shards).map(spawn).collect())
    }

    pub(crate) fn processes(&self) -> Vec<Pid> {
        self.0.iter().map(|shard| Pid::from_child(&shard.process)).collect()
    }

    /// Waits until every member is in the catalog, and has all the instances of its upstreams.
    pub(crate) fn wait_until_joined(&mut self) {
        self.ask::<()>(Question::Joined);
    }

    /// Waits for `count` subscribers to learn of a change, and gives how long each took.
    pub(crate) fn delays(&mut self, count: usize, patience: Duration) -> Vec<Duration> {
        let (start, mut delays) = (Instant::now(), Vec::new());
        while delays.len() < count {
            assert!(start.elapsed() < patience, "only {} of {count} subscribers learnt of a change", delays.len());
            std::thread::sleep(POLL);
            delays.extend(self.ask::<Vec<Duration>>(Question::Delays).concat());
        }
        delays
    }

    /// Takes every member for away, until it has found all its views current as of some later time.
    pub(crate) fn doubt(&mut self) {
        self.ask::<()>(Question::Doubt);
    }

    /// Waits until no member is away, and gives how many still are if `patience` runs out.
    pub(crate) fn wait_until_back(&mut self, patience: Duration) -> usize {
        let start = Instant::now();
        loop {
            let away = self.ask::<usize>(Question::Away).into_iter().sum();
            if away == 0 || start.elapsed() > patience {
                return away;
            }
            // Each answer takes the swarm a look at every member.
            std::thread::sleep(10 * POLL);
        }
    }

    fn ask<T: DeserializeOwned>(&mut self, question: Question) -> Vec<T> {
        let question = serde_json::to_string(&question).expect("it is plain data");
        for shard in &mut self.0 {
            writeln!(shard.process.stdin.as_mut().expect("it is piped"), "{question}").expect("the swarm is running");
        }
        let answer = |shard: &mut Shard| {
            let mut line = String::new();
            shard.answers.read_line(&mut line).ok().and_then(|_| serde_json::from_str(&line).ok())
        };
        self.0.iter_mut().map(|shard| answer(shard).expect("the swarm is running")).collect()
    }
}

impl Drop for Shard {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
