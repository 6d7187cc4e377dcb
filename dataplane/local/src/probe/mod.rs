//! Probes: the checks that the node runs itself, at an interval.

mod docker;
mod fetch;
mod http;
mod http2;
mod on_demand;
mod pace;
mod redirect;
mod script;
mod socket;
mod systemd;
#[cfg(test)]
mod tests;
mod tls;

use std::fmt::Display;
use std::time::Duration;

use legation_hcl::format_duration;
use legation_host::metrics::Counter;
use legation_proto::Health;
use tokio::time::{self, Instant};

use crate::definition::{Probe, Target};
use crate::health::Verdict;
pub use fetch::{FetchError, Fetcher};
pub use on_demand::NamedProbes;
use pace::Pace;
pub(crate) use pace::Turn;
pub use script::{Run, run};
pub use tls::AnyCertificate;
use tls::Tls;

/// Access logs and rate limiters are set up to know health checks by this name.
const AGENT: &str = "Consul Health Check";

/// How often this process's checks have found each [`Health`], by its number.
pub static PROBE_RESULTS: [Counter; 3] = [const { Counter::new() }; 3];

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
    /// `detour` gives the probe to send in place of this one, if there is one for now.
    pub(crate) async fn repeat(
        &self,
        probe: &Probe,
        detour: impl Fn() -> Option<Probe>,
        turn: Turn,
        output_bytes: usize,
        mut report: impl FnMut(Verdict) -> Health,
    ) {
        time::sleep(turn.delay(probe.interval)).await;
        let (mut pace, mut runs) = (Pace::new(probe, Instant::now()), docker::Runs::default());
        loop {
            let began = Instant::now();
            // A TLS handshake's state is large, and a sleeping task should not hold room for it.
            let verdict =
                Box::pin(async { self.once(detour().as_ref().unwrap_or(probe), output_bytes, &mut runs).await }).await;
            PROBE_RESULTS[verdict.status as usize].add(1);
            let (result, status) = (verdict.status, report(verdict));
            time::sleep_until(pace.next(began, result, status)).await;
        }
    }

    async fn once(&self, probe: &Probe, output_bytes: usize, runs: &mut docker::Runs) -> Verdict {
        let (timeout, tls) = (probe.timeout, &self.tls);
        match &probe.target {
            Target::Http(target) => http::probe(target, timeout, output_bytes, tls).await,
            Target::Tcp(address) => attempt("TCP connect", address, timeout, socket::tcp(address)).await,
            Target::OwnPort(port) => {
                let address = format!("{}:{port}", self.own_host);
                attempt("TCP connect", &address, timeout, socket::tcp(&address)).await
            }
            Target::TcpWithTls(address, options) => {
                attempt("TCP+TLS connect", address, timeout, socket::tcp_with_tls(address, options, tls)).await
            }
            Target::Udp(address) => udp(address, timeout).await,
            Target::Grpc { endpoint, service } => {
                let subject = format!("{}/{service}", endpoint.address);
                let call = http2::grpc_health(endpoint, service, tls);
                attempt("gRPC", subject.trim_end_matches('/'), timeout, call).await
            }
            Target::H2Ping(endpoint) => {
                attempt("HTTP/2 ping", &endpoint.address, timeout, http2::ping(endpoint, tls)).await
            }
            Target::Script(command) => script::probe(command, timeout, output_bytes).await,
            Target::Docker { container, command } => runs.probe(container, command, timeout, output_bytes).await,
            Target::OsService(unit) => systemd::probe(unit, timeout).await,
        }
    }
}

/// The verdict on a probe that either works in time or does not.
async fn attempt(
    what: &str,
    subject: &str,
    timeout: Duration,
    probe: impl Future<Output = Result<(), impl Display>>,
) -> Verdict {
    let (status, words) = match time::timeout(timeout, probe).await {
        Ok(Ok(())) => (Health::Passing, "Success".to_owned()),
        Ok(Err(error)) => (Health::Critical, error.to_string()),
        Err(_) => (Health::Critical, timed_out(timeout)),
    };
    Verdict::new(status, format!("{what} {subject}: {words}"))
}

/// Silence passes, since servers such as statsd and syslog never answer.
async fn udp(address: &str, timeout: Duration) -> Verdict {
    let (status, words) = match socket::udp(address, timeout).await {
        Ok(true) => (Health::Passing, "Success".to_owned()),
        Ok(false) => (Health::Passing, format!("{}, and no refusal", timed_out(timeout))),
        Err(error) => (Health::Critical, error.to_string()),
    };
    Verdict::new(status, format!("UDP {address}: {words}"))
}

fn timed_out(timeout: Duration) -> String {
    format!("no answer within {}", format_duration(timeout))
}
