//! One template over a large catalog: its first rendering, a change until it is on disk, its memory and its link.
//!
//! The counter sees every link, so the same changes are first made with no template, and their bytes are taken off.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use legation_e2e::{Cluster, PATIENCE};
use legation_proto::Health;
use tokio::time::{sleep, sleep_until};

use crate::latencies::Latencies;
use crate::link_bytes::LinkBytes;
use crate::load::http::Client;
use crate::options::Options;
use crate::report::{self, Table, Targets};
use crate::usage::{Meter, quiet};
use crate::{block_on, catalog};

const SERVICES: usize = 2000;
const INSTANCES_EACH: usize = 10;
const TIMED_CHANGES: usize = 40;
const CHANGE_PERIOD: Duration = Duration::from_millis(100);
const POLL: Duration = Duration::from_millis(1);

const TEMPLATE: &str = "\
{% for name in services() %}
backend {{ name }}
{% for instance in service(name) %}
    server {{ instance.Service.ID }} {{ instance.endpoint }} weight {{ instance.weight }} # {{ instance.status }}
{% endfor %}
{% endfor %}
";

pub(super) fn run(options: &Options) {
    let services = options.scaled(SERVICES);
    println!("`dataplane template` lists {services} services of {INSTANCES_EACH} instances, with no wait.");
    block_on(measure(services, options.duration, LinkBytes::start()));
}

async fn measure(services: usize, duration: Duration, link: LinkBytes) {
    let cluster = Cluster::start(1);
    let (registrar, instances) = (cluster.dataplane().start(), services * INSTANCES_EACH);
    let all = (0..instances).map(|n| instance(n / INSTANCES_EACH, n % INSTANCES_EACH, services, Health::Passing));
    catalog::register(&registrar, all).await;
    let mut changer = Changer { client: Client::connect(&registrar).await, services, made: 0 };
    quiet(&[&cluster.servers[0], &registrar]).await;
    let without = changer.bits_a_second(duration, &link).await;

    cluster.site.write("backends.j2", TEMPLATE);
    let (file, began) = (cluster.site.path("backends"), Instant::now());
    let renderer = cluster.renderer("renderer").args(["backends.j2", "--template-wait", "0"]).spawn();
    let first = replaced(&file, None).await - began;
    let listed = |word: &str| fs::read_to_string(&file).expect("it was written").matches(word).count();
    assert_eq!([listed("server service"), listed("# critical")], [instances, changer.critical()]);

    let processes = [vec![renderer.pid()], renderer.children()].concat();
    let mut times = Vec::new();
    for _ in 0..TIMED_CHANGES {
        sleep(CHANGE_PERIOD).await;
        let (old, began) = (identity(&file), Instant::now());
        changer.change().await;
        times.push(replaced(&file, old).await - began);
        assert_eq!(listed("# critical"), changer.critical());
    }
    let (times, meter) = (Latencies::from_iter(times), Meter::of_processes(processes));
    let kilobits = (changer.bits_a_second(duration, &link).await - without) / 1000.0;
    let (cores, peak) = (meter.cores(), meter.peak());
    legation_e2e::eventually_eq("the critical instances", || listed("# critical"), changer.critical());

    let ([p50, p99], rate) = ([50, 99].map(|percent| times.percentile(percent)), format!("{kilobits:.0} kbit/s"));
    let mut table = Table::new(["first rendering", "change p50", "change p99", "peak memory", "link", "cores"]);
    let [first_time, p50_time, p99_time] = [first, p50, p99].map(report::time);
    table.row([&first_time, &p50_time, &p99_time, &report::size(peak), &rate, &format!("{cores:.2}")]);
    let mut targets = Targets::new();
    targets.judge("the first rendering in under 2 s", first_time, first < Duration::from_secs(2));
    targets.judge("a change on disk within 250 ms, at p99", p99_time, p99 <= Duration::from_millis(250));
    targets.judge("under 100 MiB, with its worker", report::size(peak), peak < 100 << 20);
    targets.judge("under 100 kbit/s at ten changes a second", rate, kilobits < 100.0);
    println!("{table}\n{targets}");
}

fn instance(service: usize, number: usize, hosts: usize, health: Health) -> serde_json::Value {
    catalog::instance(&format!("service{service}"), number, (service * INSTANCES_EACH + number) % hosts, health)
}

/// Fails an instance of each service in turn, and then mends them in turn, so that no endpoint flaps.
struct Changer {
    client: Client,
    services: usize,
    made: usize,
}

impl Changer {
    async fn change(&mut self) {
        let (round, service) = (self.made / self.services, self.made % self.services);
        let changed = instance(service, 0, self.services, catalog::health_after(round));
        self.client.put(catalog::REGISTER, changed.to_string().as_bytes()).await;
        self.made += 1;
    }

    fn critical(&self) -> usize {
        let (round, done) = (self.made / self.services, self.made % self.services);
        if catalog::health_after(round) == Health::Critical { done } else { self.services - done }
    }

    /// On every link, at ten changes a second.
    async fn bits_a_second(&mut self, duration: Duration, link: &LinkBytes) -> f64 {
        let (before, began) = (link.total(), Instant::now());
        for step in 1..=duration.div_duration_f64(CHANGE_PERIOD).ceil() as u32 {
            self.change().await;
            sleep_until((began + CHANGE_PERIOD * step).into()).await;
        }
        let elapsed = began.elapsed();
        (link.total() - before) as f64 * 8.0 / elapsed.as_secs_f64()
    }
}

fn identity(file: &Path) -> Option<u64> {
    fs::metadata(file).ok().map(|found| found.ino())
}

/// When another file has taken this one's place.
async fn replaced(file: &Path, old: Option<u64>) -> Instant {
    let began = Instant::now();
    while identity(file) == old {
        assert!(began.elapsed() < PATIENCE, "{} is not written", file.display());
        sleep(POLL).await;
    }
    Instant::now()
}
