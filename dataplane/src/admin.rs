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
        match answer {
            Ok(body) => merged.extend(lines_of(&String::from_utf8_lossy(&body)).flat_map(|line| [line, "\n"])),
            Err(error) => {
                debug!("cannot scrape {}: {error}", source.address);
                failures += 1;
            }
        }
    }
    merged + &prometheus::metric("legation.metrics.failed_sources", "Sources that this scrape lacks.", failures)
}

/// The line that ends OpenMetrics would be in the middle.
fn lines_of(exposition: &str) -> impl Iterator<Item = &str> {
    exposition.lines().filter(|line| *line != "# EOF")
}
