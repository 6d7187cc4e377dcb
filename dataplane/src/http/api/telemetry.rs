//! `/v1/agent`: this dataplane's metrics and its log.

use std::time::{Duration, SystemTime};

use futures_util::{FutureExt, StreamExt, stream};
use legation_host::{LogLevel, LogMonitor, linux, prometheus};
use legation_proto::{Access, Health, Permissions, Query, Subject};
use legation_uplink::Slot;
use serde::Serialize;
use time::OffsetDateTime;

use crate::http::{
    Context,
    error::{Error, Result},
    json::Empty,
    reply::{Reply, TEXT},
    request::Request,
};

/// What a Prometheus server lists among the types that it accepts.
const SCRAPER_ACCEPTS: [&str; 2] = ["application/openmetrics-text", "version=0.0.4"];

/// Something that is measured when it is asked for.
struct Gauge {
    /// With dots, as Consul's JSON has them.
    name: &'static str,
    help: &'static str,
    measure: fn(&Context) -> Option<u64>,
}

const GAUGES: &[Gauge] = &[
    Gauge {
        name: "legation.agent.services",
        help: "Services registered on this node.",
        measure: |context| count(context.local.state().services()),
    },
    Gauge {
        name: "legation.agent.checks.passing",
        help: "Checks on this node that pass.",
        measure: |context| checks(context, Health::Passing),
    },
    Gauge {
        name: "legation.agent.checks.warning",
        help: "Checks on this node that warn.",
        measure: |context| checks(context, Health::Warning),
    },
    Gauge {
        name: "legation.agent.checks.critical",
        help: "Checks on this node that are critical.",
        measure: |context| checks(context, Health::Critical),
    },
    Gauge {
        name: "legation.link.certificate_expiry_seconds",
        help: "Time until this node's certificate expires. It is renewed at half of its life.",
        measure: |context| Some(context.uplink.certificate_validity()?.left_at(SystemTime::now()).as_secs()),
    },
    Gauge {
        name: "legation.acl.token_expiry_seconds",
        help: "Time until the default token expires, if it does. It is 0 for one that is refused.",
        measure: default_tokens_seconds_left,
    },
    Gauge {
        name: "legation.link.connected",
        help: "Whether a server holds this dataplane's feed.",
        measure: |context| Some(context.uplink.status().server.is_some().into()),
    },
    Gauge {
        name: "legation.link.known_leader",
        help: "Whether this dataplane is in touch with a leader.",
        measure: |context| Some(context.uplink.status().known_leader().into()),
    },
    Gauge {
        name: "legation.link.known_servers",
        help: "Servers in the cluster, as last heard.",
        measure: |context| count(context.uplink.status().servers.servers.iter()),
    },
    Gauge {
        name: "legation.link.views",
        help: "Queries that this dataplane is subscribed to.",
        measure: |context| context.uplink.view_count().try_into().ok(),
    },
    Gauge {
        name: "legation.mesh.leaf.expiry_seconds",
        help: "Time until the first of this dataplane's leaf certificates expires.",
        measure: |context| context.leaves.seconds_until(|leaf| leaf.not_after_unix),
    },
    Gauge {
        name: "legation.mesh.root.expiry_seconds",
        help: "Time until the first of the roots of this dataplane's leaves expires.",
        measure: |context| context.leaves.seconds_until(|leaf| leaf.root_not_after_unix),
    },
    Gauge {
        name: "legation.runtime.resident_bytes",
        help: "The size of this process in memory.",
        measure: |_| linux::resident_bytes(),
    },
    Gauge {
        name: "legation.runtime.tasks",
        help: "Tasks that have not ended.",
        measure: |_| tokio::runtime::Handle::current().metrics().num_alive_tasks().try_into().ok(),
    },
];

fn default_tokens_seconds_left(context: &Context) -> Option<u64> {
    let view = context.tokens.uplink(Slot::Default).view(Query::permissions());
    let Ok(answer) = view.loaded().now_or_never()? else { return Some(0) };
    let expires = answer.first::<Permissions>()?.token.as_ref()?.expires_unix_millis;
    let left = (SystemTime::UNIX_EPOCH + Duration::from_millis(expires)).duration_since(SystemTime::now());
    (expires > 0).then(|| left.unwrap_or_default().as_secs())
}

fn checks(context: &Context, status: Health) -> Option<u64> {
    count(context.local.state().checks().filter(|check| check.status() == status))
}

fn count(items: impl Iterator) -> Option<u64> {
    items.count().try_into().ok()
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Summary {
    timestamp: String,
    gauges: Vec<Measured>,
    points: [Empty; 0],
    counters: [Empty; 0],
    samples: [Empty; 0],
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Measured {
    name: &'static str,
    #[serde(skip)]
    help: &'static str,
    value: u64,
    labels: Empty,
}

pub(in crate::http) async fn metrics(request: Request) -> Result<Reply> {
    request.require_agent(Access::Read).await?;
    let is_scraper = SCRAPER_ACCEPTS.iter().any(|kind| request.accept.contains(kind));
    match request.params.text("format").or(is_scraper.then_some("prometheus")) {
        Some("prometheus") => Ok(Reply::whole(prometheus::CONTENT_TYPE, own_metrics(&request.context))),
        Some("json") | None => {
            let (timestamp, gauges) = (as_go_prints(OffsetDateTime::now_utc()), measure_all(&request.context));
            Ok(Reply::json(&Summary { timestamp, gauges, points: [], counters: [], samples: [] }))
        }
        Some(other) => Err(Error::invalid(format!("?format must be prometheus or json, not {other:?}"))),
    }
}

fn measure_all(context: &Context) -> Vec<Measured> {
    let measured = |&Gauge { name, help, measure }: &Gauge| {
        Some(Measured { name, help, value: measure(context)?, labels: Empty {} })
    };
    GAUGES.iter().filter_map(measured).collect()
}

/// The dataplane's metrics, in Prometheus's text format.
pub(crate) fn own_metrics(context: &Context) -> String {
    measure_all(context).iter().map(|gauge| prometheus::metric(gauge.name, gauge.help, gauge.value)).collect()
}

fn as_go_prints(utc: OffsetDateTime) -> String {
    let (hour, minute, second) = utc.to_hms();
    format!("{} {hour:02}:{minute:02}:{second:02} +0000 UTC", utc.date())
}

/// Streams the log until the client hangs up, its token loses the permission, or the dataplane stops.
pub(in crate::http) async fn monitor(request: Request) -> Result<Reply> {
    request.require_agent(Access::Read).await?;
    let level = request.params.text("loglevel").map_or(Ok(LogLevel::default()), str::parse).map_err(Error::Invalid)?;
    let monitor = LogMonitor::open(level, request.params.boolean("logjson")?.unwrap_or_default());
    let monitor = monitor.map_err(|full| Error::Busy(full.to_string()))?;
    let lines = stream::unfold(monitor, |mut monitor| async { Some((Ok(monitor.next_line().await.into()), monitor)) });
    let node = request.context.local.node().name.clone();
    let refused = request.presented().refused(move |caller| caller.require(Subject::Agent.read().of(&node)));
    Ok(Reply::streamed(TEXT, lines.take_until(refused).take_until(request.stop.cancelled_owned())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timestamp_is_in_gos_default_form() {
        let time = OffsetDateTime::from_unix_timestamp(981_173_106).unwrap();
        assert_eq!(as_go_prints(time), "2001-02-03 04:05:06 +0000 UTC");
    }
}
