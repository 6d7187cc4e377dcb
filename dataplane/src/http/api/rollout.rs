//! `/v1/mesh/proxies` and `/v1/mesh/rollout`: how far the cluster's Envoys are with their configuration.

use std::time::Duration;

use legation_hcl::format_duration;
use legation_proto::{Canvass, CanvassRequest, Inquiry, ProxyStanding, RefusalCode, Tenancy};
use legation_uplink::Uplink;
use serde::Serialize;
use tokio::time::{Instant, sleep_until};

use super::config;
use crate::{
    http::{
        error::{Error, Result},
        reply::Reply,
        request::Request,
    },
    json::{Nanos, UnixTime},
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_TIMEOUT: Duration = Duration::from_secs(3600);
/// Enough for a sound proxy to take a change that is on its way.
const STATUS_PATIENCE: Duration = Duration::from_secs(1);
/// The least time from one canvass to the next, since each reaches every proxy in question.
const PACE: Duration = Duration::from_secs(1);

pub(in crate::http) async fn proxies(request: Request) -> Result<Reply> {
    let tenancy = request.one_tenancy(&None)?;
    let asked = CanvassRequest { tenancy, patience_millis: STATUS_PATIENCE.as_millis() as u32, ..narrowed(&request) };
    let Canvass { proxies, total, .. } = request.uplink().await?.canvass(asked).await?;
    let cut = (proxies.len() < total as usize)
        .then(|| format!("only {} of {total} proxies fit: name a ?service or a ?node", proxies.len()));
    Ok(Reply::json(&Vec::from_iter(proxies.iter().map(Standing::of))).warnings(cut))
}

/// Waits until every proxy that an entry bears on is using it as it is stored now, or is known to have rejected it.
pub(in crate::http) async fn wait(request: Request) -> Result<Reply> {
    #[derive(Serialize)]
    #[serde(rename_all = "PascalCase")]
    struct Rollout<'a> {
        done: bool,
        total: u32,
        current: u32,
        rejected: u32,
        proxies: Vec<Standing<'a>>,
    }

    let timeout = request.params.duration("timeout")?.unwrap_or(DEFAULT_TIMEOUT);
    if timeout > MAX_TIMEOUT {
        return Err(Error::invalid(format!("?timeout can be {} at most", format_duration(MAX_TIMEOUT))));
    }
    let entry = config::named_in_path(&request)?;
    config::require_direct(&entry).map_err(Error::Unsupported)?;
    let asked = CanvassRequest { entry: Some(entry.id()), ..narrowed(&request) };
    let uplink = request.uplink().await?;
    let waiting = canvass_until(&uplink, asked, Instant::now() + timeout);
    let stopping = || Error::Unavailable("this dataplane is stopping".into());
    let Canvass { proxies, total, current, rejected } =
        request.stop.run_until_cancelled(waiting).await.ok_or_else(stopping)??;
    let proxies = proxies.iter().map(Standing::of).collect();
    Ok(Reply::json(&Rollout { done: current == total, total, current, rejected, proxies }))
}

fn narrowed(request: &Request) -> CanvassRequest {
    let [service, node] = ["service", "node"].map(|name| request.params.text(name).unwrap_or_default().to_owned());
    CanvassRequest { service, node, ..CanvassRequest::default() }
}

/// Each canvass is short and starts from nothing, so a change of server or of leader loses no more than one.
async fn canvass_until(uplink: &Uplink, asked: CanvassRequest, deadline: Instant) -> Result<Canvass> {
    let mut last = None;
    loop {
        let began = Instant::now();
        let patience = deadline.saturating_duration_since(began).min(Inquiry::MAX_PATIENCE);
        let asked = CanvassRequest { patience_millis: patience.as_millis() as u32, ..asked.clone() };
        let so_far = match uplink.canvass(asked).await {
            Ok(canvass) if canvass.current == canvass.total || canvass.rejected > 0 => return Ok(canvass),
            Ok(canvass) => Ok(last.insert(canvass).clone()),
            Err(refusal) if matches!(refusal.code(), RefusalCode::Unavailable | RefusalCode::Busy) => {
                last.clone().ok_or(refusal)
            }
            Err(refusal) => return Err(refusal.into()),
        };
        sleep_until(deadline.min(began + PACE)).await;
        if Instant::now() >= deadline {
            return Ok(so_far?);
        }
    }
}

/// Names a proxy in the whole cluster.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct ProxyName<'a> {
    node: &'a str,
    #[serde(rename = "ID")]
    id: &'a str,
    service: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    namespace: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    partition: &'a str,
}

impl<'a> ProxyName<'a> {
    pub(super) fn new(tenancy: &'a Option<Tenancy>, node: &'a str, id: &'a str, service: &'a str) -> Self {
        let (namespace, partition) = tenancy.as_ref().map_or(("", ""), |it| (&it.namespace, &it.partition));
        Self { node, id, service, namespace, partition }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Standing<'a> {
    #[serde(flatten)]
    name: ProxyName<'a>,
    state: &'static str,
    reason: String,
    lag: Nanos,
    last_rejection: Option<Rejection>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Rejection {
    reason: String,
    time: UnixTime,
}

impl<'a> Standing<'a> {
    fn of(ProxyStanding { tenancy, node, id, service, finding }: &'a ProxyStanding) -> Self {
        let finding = finding.clone().unwrap_or_default();
        let time = UnixTime(finding.last_rejection_unix);
        Self {
            name: ProxyName::new(tenancy, node, id, service),
            state: finding.state().as_str(),
            reason: finding.reason,
            lag: Nanos(finding.lag_millis.saturating_mul(1_000_000)),
            last_rejection: (time.0 != 0).then_some(Rejection { reason: finding.last_rejection, time }),
        }
    }
}
