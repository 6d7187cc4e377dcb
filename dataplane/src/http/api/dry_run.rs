//! `/v1/mesh/dry-run`: takes what `/v1/config` does, stores nothing, and says what would come of it.
//!
//! It is no parameter of that route, which a release or a proxy that did not know it would ignore.

use std::collections::BTreeMap;

use legation_proto::{Instance, Resource, ResourceOp, Verb};
use legation_xds::{Difference, Fate};
use serde::Serialize;

use super::{config, rollout::ProxyName};
use crate::{
    http::{error::Result, reply::Reply, request::Request},
    mesh::{Preview, preview},
};

pub(in crate::http) async fn write(mut request: Request) -> Result<Reply> {
    let write = config::write_in(&mut request).await?;
    rehearse(&request, write).await
}

pub(in crate::http) async fn delete(request: Request) -> Result<Reply> {
    rehearse(&request, config::deletion_in(&request)?).await
}

async fn rehearse(request: &Request, (verb, entry): (Verb, Resource)) -> Result<Reply> {
    let is_direct = config::require_direct(&entry);
    let op = ResourceOp { verb: verb.into(), resource: Some(entry), ..ResourceOp::default() };
    let service = request.params.text("service").unwrap_or_default();
    let Preview { mut proxies, total, warnings } =
        preview(&request.uplink().await?, request.authorizer().await?, op, service).await?;
    if let Err(reason) = is_direct {
        proxies.iter_mut().for_each(|(_, outcome)| *outcome = Err(reason.clone()));
    }
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for (proxy, outcome) in &proxies {
        alike.entry(outcome).or_default().extend(name_of(proxy));
    }
    let mut shown = DryRun { total, hidden: (total as usize).saturating_sub(proxies.len()), ..DryRun::default() };
    for (outcome, proxies) in alike {
        match outcome {
            Ok(difference) if difference.is_empty() => shown.unchanged += proxies.len(),
            Ok(difference) => shown.changes.push(Change::new(proxies, difference)),
            Err(reason) => shown.unknown.push(Unknown { proxies, reason }),
        }
    }
    shown.drains = shown.changes.iter().any(|change| !change.drains.is_empty());
    Ok(Reply::json(&shown).warnings(warnings.into_iter().chain(request.body.warnings.iter().cloned())))
}

fn name_of(proxy: &Instance) -> Option<ProxyName<'_>> {
    let proxy = proxy.service.as_ref()?;
    Some(ProxyName::new(&proxy.tenancy, &proxy.node, &proxy.id, proxy.identity()))
}

#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
struct DryRun<'a> {
    total: u32,
    unchanged: usize,
    hidden: usize,
    drains: bool,
    changes: Vec<Change<'a>>,
    unknown: Vec<Unknown<'a>>,
}

/// Proxies that would change alike.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Change<'a> {
    proxies: Vec<ProxyName<'a>>,
    before: &'a [String],
    after: &'a [String],
    resources: Vec<EnvoyResource<'a>>,
    drains: &'a [String],
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct EnvoyResource<'a> {
    kind: String,
    name: &'a str,
    change: &'static str,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Unknown<'a> {
    proxies: Vec<ProxyName<'a>>,
    reason: &'a str,
}

impl<'a> Change<'a> {
    fn new(proxies: Vec<ProxyName<'a>>, Difference { before, after, resources, drains }: &'a Difference) -> Self {
        let resources = resources.iter().map(|(kind, name, fate)| {
            let change = match fate {
                Fate::Added => "added",
                Fate::Changed => "changed",
                Fate::Removed => "removed",
            };
            EnvoyResource { kind: kind.to_string(), name, change }
        });
        Self { proxies, before, after, resources: resources.collect(), drains }
    }
}
