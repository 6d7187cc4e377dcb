//! `/v1/agent`: this dataplane's metrics and its log.

use std::collections::BTreeMap;

use futures_util::{StreamExt, stream};
use legation_host::{
    LogLevel, LogMonitor,
    metrics::{Sample, Samples},
    prometheus,
};
use legation_proto::{Access, Subject};
use serde::Serialize;
use serde_json::Value;
use time::OffsetDateTime;

use crate::{
    http::{
        Context,
        error::{Error, Result},
        metrics::measure,
        reply::{Reply, TEXT},
        request::Request,
    },
    json::Empty,
};

/// What a Prometheus server lists among the types that it accepts.
const SCRAPER_ACCEPTS: [&str; 2] = ["application/openmetrics-text", "version=0.0.4"];

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Summary {
    timestamp: String,
    gauges: Vec<Measured>,
    points: [Empty; 0],
    counters: Vec<Measured>,
    samples: [Empty; 0],
}

/// A gauge has a `Value`. A counter has a `Count` and a `Sum`, which are both all that it has counted.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Measured {
    name: &'static str,
    #[serde(flatten)]
    amounts: BTreeMap<&'static str, Value>,
    labels: BTreeMap<&'static str, &'static str>,
}

impl Summary {
    fn of(Samples(samples): Samples) -> Self {
        let of_kind = |is_counter, keys| {
            let samples = samples.iter().filter(|sample| sample.is_counter() == is_counter);
            samples.map(|sample| Measured::new(sample, keys)).collect()
        };
        let (gauges, counters) = (of_kind(false, &["Value"][..]), of_kind(true, &["Count", "Sum"][..]));
        Self { timestamp: as_go_prints(OffsetDateTime::now_utc()), gauges, points: [], counters, samples: [] }
    }
}

impl Measured {
    fn new(&Sample { name, label, value, .. }: &Sample, keys: &[&'static str]) -> Self {
        // Go refuses `1.0` for an integer.
        let amount = || if value.fract() == 0.0 { Value::from(value as u64) } else { Value::from(value) };
        Self { name, amounts: keys.iter().map(|&key| (key, amount())).collect(), labels: label.into_iter().collect() }
    }
}

pub(in crate::http) async fn metrics(request: Request) -> Result<Reply> {
    request.require_agent(Access::Read).await?;
    let is_scraper = SCRAPER_ACCEPTS.iter().any(|kind| request.accept.contains(kind));
    match request.params.text("format").or(is_scraper.then_some("prometheus")) {
        Some("prometheus") => Ok(Reply::whole(prometheus::CONTENT_TYPE, own_metrics(&request.context))),
        Some("json") | None => Ok(Reply::json(&Summary::of(measure(&request.context)))),
        Some(other) => Err(Error::invalid(format!("?format must be prometheus or json, not {other:?}"))),
    }
}

/// The dataplane's metrics, in Prometheus's text format.
pub(crate) fn own_metrics(context: &Context) -> String {
    prometheus::exposition(&measure(context))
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
