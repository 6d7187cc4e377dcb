//! One server with thousands of links: at rest, spreading a change, with a subscriber that stalls, and restarting.

use std::thread::sleep;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use legation_e2e::{Cluster, Node, PATIENCE, eventually_some, port};
use legation_proto::{All, Change, Check, KvEntry, KvVerb, LIVENESS_CHECK, Op, Query, query};
use legation_uplink::Consistency;
use tokio::runtime::{Builder, Runtime};

use crate::catalog;
use crate::latencies::Latencies;
use crate::options::Options;
use crate::report::{Table, Targets, size, time};
use crate::swarm::{Home, INSTANCES_EACH, Member, Stalled, Swarm, UPSTREAMS, WATCHED};
use crate::usage::{Memory, Meter};

const LINKS: usize = 10_000;
const SUBSCRIBERS: usize = 1000;
const CHANGES_A_SECOND: f64 = 5.0;
const PROMPT: Duration = Duration::from_millis(250);
/// Long enough for the connections that enrolled the last members to be gone.
const SETTLE: Duration = Duration::from_secs(2);
/// What the stalled subscriber misses: far more than its link's windows hold, written over a few keys.
const FLOOD_WRITES_A_SECOND: f64 = 1024.0;
const FLOOD_KEYS: usize = 64;
const FLOOD_VALUE_BYTES: usize = 32 << 10;
const BACK_WITHIN: Duration = Duration::from_secs(60);
const GIVE_UP_AFTER: Duration = Duration::from_secs(90);
/// Just over the silence after which a node fails.
const GRACE: Duration = Duration::from_secs(12);

pub(super) fn run(options: &Options) {
    let (links, subscribers) = (options.scaled(LINKS), options.scaled(SUBSCRIBERS));
    println!(
        "{links} dataplanes, each with a service, a check and {UPSTREAMS} upstreams of {INSTANCES_EACH} instances."
    );
    let cluster = Cluster::start(1);
    let mut rig = Rig::start(&cluster, options, links, subscribers);
    rig.rest();
    rig.spread("a health change");
    rig.stall();
    rig.restart();
    println!("{}\n{}", rig.table, rig.targets);
}

struct Rig<'a> {
    options: &'a Options,
    server: &'a Node,
    home: Home,
    /// The one instance of the watched service, which also makes the benchmark's own reads and writes.
    publisher: Member,
    runtime: Runtime,
    swarm: Swarm,
    links: usize,
    subscribers: usize,
    changes: usize,
    /// The server's memory before the swarm.
    unloaded: u64,
    /// The entries that a restart adds to the log, however many nodes there are.
    entries_of_any_restart: u64,
    table: Table,
    targets: Targets,
}

impl<'a> Rig<'a> {
    fn start(cluster: &'a Cluster, options: &'a Options, links: usize, subscribers: usize) -> Self {
        let server = &cluster.servers[0];
        let home = Home { server: server.at(port::LINK), join_token_file: cluster.site.path("secrets/join.token") };
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().expect("a runtime starts");
        let publisher = runtime.block_on(Member::join(&home, links, WATCHED));
        let before = log_index(&runtime, &publisher);
        cluster.restart_servers();
        let entries_of_any_restart = log_index(&runtime, &publisher) - before;

        let (unloaded, start) = (Memory::of(server.pid()).resident, Instant::now());
        let (meter, mut swarm) = (Meter::of([server]), Swarm::spawn(&home, links, subscribers));
        swarm.wait_until_joined();
        let mut rig = Self {
            options,
            server,
            home,
            publisher,
            runtime,
            swarm,
            links,
            subscribers,
            changes: 0,
            unloaded,
            entries_of_any_restart,
            table: Table::new(["", "figure", "server's CPU", "server's peak"]),
            targets: Targets::new(),
        };
        let cpu = format!("{} a link", time(meter.cpu().div_f64(links as f64)));
        rig.note(["all enrolled and registered", &time(start.elapsed()), &cpu, &size(meter.peak())]);
        rig
    }

    fn rest(&mut self) {
        sleep(SETTLE);
        let (meter, swarm) = (self.meter(), Meter::of_processes(self.swarm.processes()));
        sleep(self.options.duration * 2);
        let (cores, swarm_cores) = (meter.cores(), swarm.cores());
        let per_link = self.resident().saturating_sub(self.unloaded) / self.links as u64;
        let own = format!("the swarm itself takes {swarm_cores:.2} cores and {}", size(swarm.peak()));
        self.note(["idle", &own, &format!("{cores:.3} cores"), &size(meter.peak())]);
        self.targets.judge("at most 100 KiB of server memory a link", size(per_link), per_link <= 100 << 10);
        self.targets.judge("under a quarter of a core when idle", format!("{cores:.3}"), cores < 0.25);
    }

    /// Times changes from the publisher's check to each subscriber's view.
    fn spread(&mut self, what: &str) {
        let count = (self.options.duration.as_secs_f64() * CHANGES_A_SECOND).ceil();
        let (meter, mut delays) = (self.meter(), Vec::new());
        for _ in 0..count as usize {
            self.runtime.block_on(self.publisher.set_health(catalog::health_after(self.changes)));
            self.changes += 1;
            delays.extend(self.swarm.delays(self.subscribers, PATIENCE));
        }
        let delays = Latencies::from_iter(delays);
        let [p50, p99] = [50, 99].map(|percent| delays.percentile(percent));
        let what = format!("{what} reaches {} subscribers", self.subscribers);
        let figure = format!("p50 {}, p99 {}", time(p50), time(p99));
        let cpu = format!("{} a change, with heartbeats", time(meter.cpu().div_f64(count)));
        self.note([&what, &figure, &cpu, &size(meter.peak())]);
        self.targets.judge(&format!("{what}, p99 under {}", time(PROMPT)), time(p99), p99 < PROMPT);
    }

    fn stall(&mut self) {
        let queries = [Query::health(WATCHED), Query::new(query::Kind::KvTree("flood/".into()))];
        // A first flood, before it subscribes, brings the server's log and caches to their full size.
        self.flood();
        let mut stalled = self.runtime.block_on(Stalled::subscribe(&self.home, queries));
        self.runtime.block_on(stalled.catch_up());
        let (before, meter) = (self.resident(), self.meter());
        let missed = self.flood();
        let (growth, cpu, peak) = (self.resident().saturating_sub(before), time(meter.cpu()), size(meter.peak()));
        self.spread("beside a stalled one, a change");
        let owed = self.runtime.block_on(stalled.catch_up());

        let figure = format!("it catches up with {}", size(owed));
        self.note([&format!("a stalled subscriber misses {}", size(missed)), &figure, &cpu, &peak]);
        let target = "a stalled subscriber costs bounded memory: under a quarter of what it misses";
        self.targets.judge(target, format!("{} of growth", size(growth)), growth.max(owed) < missed / 4);
    }

    /// Writes many values over a few keys, and gives their size. It follows `--seconds` and not the scale, since
    /// it has to outweigh the server's log however small the swarm is.
    fn flood(&self) -> u64 {
        let write = async |number: usize| {
            let (key, value) = (format!("flood/{}", number % FLOOD_KEYS), format!("{number:08}"));
            let entry = KvEntry { key, value: value.repeat(FLOOD_VALUE_BYTES / 8).into(), ..KvEntry::default() };
            let outcome = self.publisher.uplink.write(Change::new([Op::kv(KvVerb::Set, entry)])).await;
            outcome.and_then(|outcome| outcome.accepted()).expect("the server takes a write");
        };
        let writes = (self.options.duration.as_secs_f64() * FLOOD_WRITES_A_SECOND) as usize;
        self.runtime.block_on(stream::iter(0..writes).for_each_concurrent(8, write));
        (writes * FLOOD_VALUE_BYTES) as u64
    }

    fn restart(&mut self) {
        let before = log_index(&self.runtime, &self.publisher);
        let failed_before = self.failed_since(0);
        self.server.kill();
        self.swarm.doubt();
        let start = Instant::now();
        self.server.restart();
        let (meter, swarm) = (Meter::of([self.server]), Meter::of_processes(self.swarm.processes()));
        let away = self.swarm.wait_until_back(GIVE_UP_AFTER);
        let (took, cpu) = (start.elapsed(), format!("{} a link", time(meter.cpu().div_f64(self.links as f64))));
        let figure = if away == 0 { time(took) } else { format!("{away} still away after {}", time(took)) };
        let with_own = format!("{figure}; the swarm itself takes {:.2} cores", swarm.cores());
        self.note(["all back after a kill and a restart", &with_own, &cpu, &size(meter.peak())]);
        self.targets.judge("all back within 60 s of a restart", figure, away == 0 && took <= BACK_WITHIN);

        sleep(GRACE);
        let failed = self.failed_since(before);
        let entries = (log_index(&self.runtime, &self.publisher) - before).saturating_sub(self.entries_of_any_restart);
        let figure = format!("{failed} after it, {failed_before} before");
        self.targets.judge("no healthy node marked failed", figure, failed + failed_before == 0);
        self.targets.judge("no log entry for an unchanged node", entries, entries == 0);
    }

    /// How many nodes have failed, or come back from failing, after this index.
    fn failed_since(&self, index: u64) -> usize {
        let read = || self.publisher.uplink.read(Query::new(query::Kind::AllChecks(All {})), Consistency::Linearizable);
        let answer = eventually_some("every check", || self.runtime.block_on(read()).ok()).answer;
        let liveness = Vec::from_iter(answer.rows::<Check>().filter(|check| check.id == LIVENESS_CHECK));
        assert!(liveness.len() > self.links, "only {} nodes are in the catalog", liveness.len());
        liveness.iter().filter(|check| check.modify_index > index.max(check.create_index)).count()
    }

    /// Adds a row, and shows it at once, since the scenario is long and a later step may fail.
    fn note(&mut self, row: [&str; 4]) {
        eprintln!("  {}", row.join("; "));
        self.table.row(row);
    }

    fn meter(&self) -> Meter {
        Meter::of([self.server]).with_new_peak()
    }

    fn resident(&self) -> u64 {
        Memory::of(self.server.pid()).resident
    }
}

/// The store's index, which rises by one for each entry of the log. Asking for it adds none.
fn log_index(runtime: &Runtime, member: &Member) -> u64 {
    let ask = || Change::new([Op::kv(KvVerb::GetOrEmpty, KvEntry { key: "any".into(), ..KvEntry::default() })]);
    let outcome = eventually_some("the server's index", || runtime.block_on(member.uplink.write(ask())).ok());
    outcome.accepted().expect("a read is accepted").index
}
