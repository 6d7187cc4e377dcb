//! The command line.

use std::time::Duration;

use clap::Parser;

use crate::deployment::Product;
use crate::scenarios::Scenario;

/// Measures Legation beside Consul and etcd, and prints Markdown.
#[derive(Parser)]
#[command(
    bin_name = "e2e/bench",
    after_help = "LEGATION_BIN names a folder of binaries to measure in place of the release build.\n\
                  CONSUL_BIN, ETCD_BIN and ENVOY_BIN name peers that are installed already.\n\
                  Data is kept in TMPDIR, so that is the disk that writes wait for."
)]
pub(crate) struct Options {
    /// What to measure [default: all but the soak]
    #[arg(value_name = "SCENARIO")]
    pub(crate) scenarios: Vec<Scenario>,
    /// The share of each scenario's size to run, such as 0.1
    #[arg(long, default_value = "1", value_name = "FRACTION", value_parser = fraction)]
    pub(crate) scale: f64,
    /// How long each load lasts
    #[arg(long = "seconds", default_value = "4", value_name = "SECONDS", value_parser = seconds)]
    pub(crate) duration: Duration,
    /// How long the soak lasts
    #[arg(long = "soak-seconds", default_value = "600", value_name = "SECONDS", value_parser = seconds)]
    pub(crate) soak: Duration,
    /// Measure only Legation
    #[arg(long)]
    pub(crate) no_peers: bool,
    /// Be the process that runs this scenario
    #[arg(long, hide = true)]
    pub(crate) worker: Option<Scenario>,
    /// Be a process of the swarm
    #[arg(long, hide = true)]
    pub(crate) shard: Option<String>,
}

impl Options {
    /// The scale's share of `full`, and at least one.
    pub(crate) fn scaled(&self, full: usize) -> usize {
        ((full as f64 * self.scale).round() as usize).max(1)
    }

    /// Measures Legation and then, unless peers are left out, Consul.
    pub(crate) fn side_by_side<T>(&self, mut measure: impl FnMut(Product) -> T) -> (T, Option<T>) {
        (measure(Product::Legation), (!self.no_peers).then(|| measure(Product::Consul)))
    }
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| *share > 0.0 && *share <= 1.0).ok_or("expected a number above 0, and at most 1")
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.1..=1e6).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected a number of seconds from 0.1 to 1000000")
}
