//! The admin port, for callers that have no token and are on other machines: a kubelet, or a Prometheus.

use std::{net::SocketAddr, sync::Arc};

use futures_util::future::join_all;
use http::Method;
use legation_host::{
    admin::{self, Page},
    prometheus,
};
use legation_local::NamedProbes;
use legation_proto::Health;
use tokio::net::TcpListener;
use tracing::debug;

use crate::{http::Context, plain_http};

#[derive(Debug)]
pub(crate) struct AdminConfig {
    pub(crate) address: SocketAddr,
    pub(crate) probes: NamedProbes,
    /// Where the metrics are, if they are served.
    pub(crate) metrics_path: Option<String>,
    /// Those that are added to the dataplane's own.
    pub(crate) merged: Vec<MetricsSource>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct MetricsSource {
    pub(crate) address: SocketAddr,
    pub(crate) path: String,
}

pub(crate) async fn serve_forever(
    listener: TcpListener,
    mut config: AdminConfig,
    envoy: Option<SocketAddr>,
    context: Context,
) {
    config.merged.splice(..0, envoy.map(|address| MetricsSource { address, path: "/stats/prometheus".into() }));
    let (readiness, shared) = (context.readiness.clone(), Arc::new((config, context)));
    let pages = move |path: String| {
        let shared = shared.clone();
        async move { page(&path, &shared.0, &shared.1).await }
    };
    admin::serve_forever(listener, readiness, pages).await;
}

async fn page(path: &str, config: &AdminConfig, context: &Context) -> Page {
    if config.metrics_path.as_deref() == Some(path) {
        return Page::Metrics(crate::http::own_metrics(context) + &scrape(&config.merged).await);
    }
    if path == "/serving" {
        return serving(context);
    }
    let Some(name) = path.strip_prefix(NamedProbes::PATH) else {
        return Page::Absent("this port has /health, /ready, /serving, /probes/NAME and any --metrics-path");
    };
    match config.probes.send(name).await {
        Some(Ok(())) => Page::Well("passing"),
        Some(Err(reason)) => Page::Unwell(reason),
        None => Page::Absent("no probe has this name"),
    }
}

/// Whether the mesh sends calls here. A rollout that went by the application's own probe could run ahead of that.
fn serving(context: &Context) -> Page {
    let (mut pending, state) = (context.readiness.pending(), context.local.state());
    let critical = state.checks().filter(|check| check.status() == Health::Critical);
    pending.extend(critical.map(|check| format!("the check {:?} is critical", check.name)));
    if pending.is_empty() { Page::Well("serving") } else { Page::Unwell(pending.join("\n")) }
}

/// A source that fails is counted and left out, since the others matter most when the application is unwell.
async fn scrape(sources: &[MetricsSource]) -> String {
    let answers = join_all(sources.iter().map(|it| plain_http::call(Method::GET, it.address, &it.path))).await;
    let (mut merged, mut failures) = (String::new(), 0);
    for (source, answer) in sources.iter().zip(answers) {
        match answer.as_deref().map_err(ToString::to_string).and_then(exposition) {
            Ok(text) => merged.extend(lines_of(text).flat_map(|line| [line, "\n"])),
            Err(error) => {
                debug!("cannot scrape {}: {error}", source.address);
                failures += 1;
            }
        }
    }
    merged + &prometheus::metric("legation.metrics.failed_sources", "Sources that this scrape lacks.", failures)
}

/// Prometheus drops a whole scrape for one bad line, and many applications answer any path with a page.
fn exposition(body: &[u8]) -> Result<&str, String> {
    let text = str::from_utf8(body).ok().filter(|text| text.lines().all(is_well_formed));
    text.ok_or_else(|| "the answer is not in Prometheus's text format".into())
}

/// Whether it is blank, a comment, or a name with any labels, a value and any time.
fn is_well_formed(line: &str) -> bool {
    let line = line.trim();
    let rest = line.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "_:".contains(c)).trim_start();
    let numbers = if rest.starts_with('{') { rest.rsplit_once('}').map_or("", |(_, after)| after) } else { rest };
    let are_numbers = numbers.split_whitespace().all(|word| word.parse::<f64>().is_ok());
    line.is_empty() || line.starts_with('#') || are_numbers && !numbers.is_empty()
}

/// The line that ends OpenMetrics would be in the middle.
fn lines_of(exposition: &str) -> impl Iterator<Item = &str> {
    exposition.lines().filter(|line| *line != "# EOF")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_metrics_pass_for_metrics() {
        let metrics = "# HELP up <b>\n\nup 1\nup:sum{path=\"/{a} b\",} -1.5e3 1700000000000\nmost +Inf\nnone NaN\r\n";
        assert_eq!(exposition(metrics.as_bytes()), Ok(metrics));
        for other in [&b"<!doctype html>"[..], br#"{"up": 1}"#, b"OK", b"not found", b"up 1\nup{a=", b"# \xff"] {
            assert!(exposition(other).is_err(), "{other:?}");
        }
    }
}
