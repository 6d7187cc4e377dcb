//! HTTP and TCP probes, and when to run them.

mod http;
mod redirect;
#[cfg(test)]
mod tests;
mod tls;

use std::time::Duration;

use legation_hcl::format_duration;
use legation_proto::Health;
use tokio::net::TcpStream;
use tokio::time::{self, Instant};

use crate::definition::{Probe, Target};
use crate::health::Verdict;
pub use tls::AnyCertificate;
use tls::Tls;

/// The first probe is at a random time within this, so that the checks of a node do not all start together.
const START_SPREAD: Duration = Duration::from_millis(250);
/// How long a target is taken to be starting up, unless it answers sooner.
const STARTUP: Duration = Duration::from_secs(30);
const STARTUP_INTERVAL: Duration = Duration::from_millis(500);

/// What the probes of a node share.
pub(crate) struct Prober {
    tls: Tls,
    /// The node's address, ready to have a port put after it.
    own_host: String,
}

impl Prober {
    pub(crate) fn new(node_address: &str) -> Self {
        let own_host = if node_address.contains(':') { format!("[{node_address}]") } else { node_address.to_owned() };
        Self { tls: Tls::default(), own_host }
    }

    /// Probes for ever. `report` takes each result, and gives the check's status after it.
    pub(crate) async fn repeat(&self, probe: &Probe, mut report: impl FnMut(Verdict) -> Health) {
        time::sleep(START_SPREAD.mul_f64(rand::random())).await;
        let mut pace = Pace::new(probe.interval, Instant::now());
        loop {
            let began = Instant::now();
            let verdict = self.once(probe).await;
            let (result, status) = (verdict.status, report(verdict));
            time::sleep_until(pace.next(began, result, status)).await;
        }
    }

    async fn once(&self, probe: &Probe) -> Verdict {
        match &probe.target {
            // A TLS handshake's state is large, and a sleeping task should not hold room for it.
            Target::Http(target) => Box::pin(http::probe(target, probe.timeout, &self.tls)).await,
            Target::Tcp(address) => connect(address, probe.timeout).await,
            Target::OwnPort(port) => connect(&format!("{}:{port}", self.own_host), probe.timeout).await,
        }
    }
}

async fn connect(address: &str, timeout: Duration) -> Verdict {
    let (status, words) = match time::timeout(timeout, TcpStream::connect(address)).await {
        Ok(Ok(_)) => (Health::Passing, "Success".to_owned()),
        Ok(Err(error)) => (Health::Critical, error.to_string()),
        Err(_) => (Health::Critical, timed_out(timeout)),
    };
    Verdict::new(status, format!("TCP connect {address}: {words}"))
}

fn timed_out(timeout: Duration) -> String {
    format!("no answer within {}", format_duration(timeout))
}

/// Probes come quickly while a target starts up, so that it takes traffic soon after it listens.
struct Pace {
    interval: Duration,
    starting_until: Instant,
}

impl Pace {
    fn new(interval: Duration, now: Instant) -> Self {
        Self { interval, starting_until: now + STARTUP }
    }

    /// When to probe again, after one that `began` then gave `result`, and left the check in `status`.
    fn next(&mut self, began: Instant, result: Health, status: Health) -> Instant {
        if result != Health::Critical {
            self.starting_until = began;
        }
        // Haste while the check is still healthy would use up the failures that it is allowed.
        let hurry = began < self.starting_until && status == Health::Critical;
        began + if hurry { self.interval.min(STARTUP_INTERVAL) } else { self.interval }
    }
}
