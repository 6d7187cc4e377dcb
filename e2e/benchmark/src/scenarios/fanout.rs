//! One health change in a large service, from sending the write until the last blocking query has its last byte.
//!
//! CPU and bytes are of a whole round: the change, the answers, and the queries blocking again.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use legation_e2e::{Node, PATIENCE, eventually_eq};
use legation_proto::Health;
use tokio::time::timeout;

use crate::block_on;
use crate::catalog::{self, Census};
use crate::deployment::{Deployment, Product};
use crate::latencies::Latencies;
use crate::link_bytes::LinkBytes;
use crate::load::http::Client;
use crate::options::Options;
use crate::report::{self, Table, Targets};
use crate::usage::{Meter, quiet};

const INSTANCES: usize = 1000;
const EDGES: usize = 10;
const WATCHERS_PER_EDGE: usize = 2;
const FEWEST_CHANGES: usize = 4;
const MODES: [(&str, &str); 2] = [("plain", ""), ("?cached", "&cached")];

pub(super) fn run(options: &Options) {
    let (instances, watchers) = (options.scaled(INSTANCES), EDGES * WATCHERS_PER_EDGE);
    println!("One of {instances} instances changes, and {watchers} watchers on {EDGES} edges of one server learn it.");
    let link = LinkBytes::start();
    let (ours, consul) = options.side_by_side(|product| block_on(measure(product, options, &link)));

    let mut table = Table::new(["", "changes", "sooner", "p50", "p99", "link/change", "CPU/change", "peak memory"]);
    let mut targets = Targets::new();
    for (at, (mode, _)) in MODES.into_iter().enumerate() {
        let (ours, consul) = (&ours[at], consul.as_ref().map(|consul| &consul[at]));
        let sooner = consul.map(|consul| consul.times.percentile(50).div_duration_f64(ours.times.percentile(50)));
        table.row(ours.cells(format!("Legation, {mode}"), sooner));
        consul.inspect(|consul| table.row(consul.cells(format!("Consul, {mode}"), None)));
        targets.judge_ratio(&format!("{mode}: 10x sooner than Consul"), sooner, |ratio| ratio >= 10.0);
        targets.judge(&format!("{mode}: under 50 kB on the link"), report::traffic(ours.bytes), ours.bytes < 50_000);
    }
    println!("{table}\n{targets}");
}

struct Figures {
    times: Latencies,
    bytes: u64,
    cpu: Duration,
    peak: u64,
}

impl Figures {
    fn cells(&self, name: String, sooner: Option<f64>) -> [String; 8] {
        let [p50, p99] = [50, 99].map(|percent| report::time(self.times.percentile(percent)));
        let (bytes, cpu, peak) = (report::traffic(self.bytes), report::time(self.cpu), report::size(self.peak));
        [name, self.times.count().to_string(), report::ratio(sooner), p50, p99, bytes, cpu, peak]
    }
}

async fn measure(product: Product, options: &Options, link: &LinkBytes) -> Vec<Figures> {
    let deployment = Deployment::start(product, 1);
    let (edges, instances) = (Vec::from_iter((0..EDGES).map(|_| deployment.edge())), options.scaled(INSTANCES));
    catalog::register(&edges[0], catalog::service("web", instances)).await;
    let (nodes, mut figures) = (deployment.with(&edges), Vec::new());

    for (_, query) in MODES {
        let mut audience = Audience::gather(&edges, query, instances).await;
        quiet(&nodes).await;
        let (meter, bytes_before) = (Meter::of(nodes.iter().copied()).with_new_peak(), link.total());
        let (start, mut times) = (Instant::now(), Vec::new());
        // An even number of changes leaves the instance passing for the next mode.
        while times.len() < FEWEST_CHANGES || start.elapsed() < options.duration || !times.len().is_multiple_of(2) {
            let change = timeout(PATIENCE, audience.change(catalog::health_after(times.len())));
            times.push(change.await.expect("every watcher learns of the change"));
            quiet(&nodes).await;
        }
        figures.push(Figures {
            bytes: (link.total() - bytes_before) / times.len() as u64,
            cpu: meter.cpu().div_f64(times.len() as f64),
            peak: meter.peak(),
            times: times.into_iter().collect(),
        });
    }
    figures
}

/// The writer, and watchers that each have a blocking query open.
struct Audience {
    writer: Client,
    watchers: Vec<Client>,
    path: String,
    instances: usize,
}

impl Audience {
    async fn gather(edges: &[Node], query: &str, instances: usize) -> Self {
        let (path, mut watchers) = (format!("/v1/health/service/web?wait=5m{query}"), Vec::new());
        for edge in edges {
            let census = || Census::of(&edge.http().get(&path).ok().body);
            eventually_eq("the instances", census, Census::all_passing(instances));
            watchers.extend(Client::connect_many(edge, WATCHERS_PER_EDGE).await);
        }
        for watcher in &mut watchers {
            watcher.get(&path).await;
            block(watcher, &path).await;
        }
        Self { writer: Client::connect(&edges[0]).await, watchers, path, instances }
    }

    /// Times one change. The answers are decoded once the clock has stopped.
    async fn change(&mut self, health: Health) -> Duration {
        let (Self { writer, watchers, path, instances }, is_critical) = (self, health == Health::Critical);
        let registration = catalog::instance("web", 0, 0, health).to_string();
        let learn = async |watcher: &mut Client| {
            // Consul may wake a query whose answer has not changed.
            while memchr::memmem::find(watcher.receive().await.body(), b"\"critical\"").is_some() != is_critical {
                block(watcher, path).await;
            }
            Instant::now()
        };
        let start = Instant::now();
        let ((), learnt) = tokio::join!(
            writer.put(catalog::REGISTER, registration.as_bytes()),
            join_all(watchers.iter_mut().map(learn))
        );
        let expected = Census { instances: *instances, passing: *instances - usize::from(is_critical) };
        for watcher in watchers {
            assert_eq!(Census::of(watcher.response().body()), expected);
            block(watcher, path).await;
        }
        learnt.into_iter().fold(start, Instant::max) - start
    }
}

async fn block(watcher: &mut Client, path: &str) {
    watcher.send("GET", &format!("{path}&index={}", watcher.response().index), b"").await;
}
