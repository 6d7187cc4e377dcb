//! The load generators, and what is measured while one runs.

pub(crate) mod dns;
pub(crate) mod http;

use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use legation_e2e::{Node, PATIENCE};

use crate::latencies::Latencies;
use crate::report::{self, Table};
use crate::usage::Meter;

/// The share of a load's time for which it first runs unmeasured.
const WARM_UP: f64 = 0.2;

/// Has each client repeat `operation` for `duration`, one at a time.
pub(crate) async fn repeat<C>(clients: &mut [C], duration: Duration, operation: impl AsyncFn(&mut C)) -> Latencies {
    let (end, operation) = (Instant::now() + duration, &operation);
    let clients = clients.iter_mut().map(async |client| {
        let (mut times, mut start) = (Vec::new(), Instant::now());
        while times.is_empty() || start < end {
            operation(client).await;
            let now = Instant::now();
            times.push(now - std::mem::replace(&mut start, now));
        }
        times
    });
    let times = tokio::time::timeout(duration + PATIENCE, FuturesUnordered::from_iter(clients).concat()).await;
    times.expect("every request is answered").into_iter().collect()
}

/// How some nodes did under a load.
pub(crate) struct Throughput {
    /// Operations a second.
    pub(crate) rate: f64,
    latencies: Latencies,
    cpu: Duration,
    generator_cpu: Duration,
    peak: u64,
}

impl Throughput {
    /// Runs `load` briefly to warm the nodes up, and then for `duration`.
    pub(crate) async fn measure(
        nodes: &[&Node],
        duration: Duration,
        mut load: impl AsyncFnMut(Duration) -> Latencies,
    ) -> Self {
        load(duration.mul_f64(WARM_UP)).await;
        let (meter, generator) = (Meter::of(nodes.iter().copied()).with_new_peak(), Meter::of_self());
        let start = Instant::now();
        let latencies = load(duration).await;
        let count = latencies.count() as f64;
        Self {
            rate: count / start.elapsed().as_secs_f64(),
            cpu: meter.cpu().div_f64(count),
            generator_cpu: generator.cpu().div_f64(count),
            peak: meter.peak(),
            latencies,
        }
    }

    /// A table for [`Self::add_to`]. CPU and memory are those of all the product's processes.
    pub(crate) fn table(operation: &str) -> Table {
        let [rate, cpu] = [format!("{operation}s/s"), format!("CPU/{operation}")];
        Table::new(["", &rate, "to Consul", "p50", "p99", &cpu, "generator's", "peak memory"])
    }

    pub(crate) fn ratio_to(&self, peer: Option<&Self>) -> Option<f64> {
        peer.map(|peer| self.rate / peer.rate)
    }

    pub(crate) fn add_to(&self, table: &mut Table, name: &str, consul: Option<&Self>) {
        table.row([
            name.into(),
            format!("{:.0}", self.rate),
            report::ratio(self.ratio_to(consul)),
            report::time(self.latencies.percentile(50)),
            report::time(self.latencies.percentile(99)),
            report::time(self.cpu),
            report::time(self.generator_cpu),
            report::size(self.peak),
        ]);
    }
}
