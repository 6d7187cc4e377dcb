//! `/v1/timeline`: the latest changes to health, registrations and config entries.

mod stays;

use legation_proto::{All, Instance, InstancesQuery, Query, Standing, Transition, TransitionKind, names, query::Kind};
use legation_uplink::Answer;
use serde::Serialize;
use time::{OffsetDateTime, format_description::well_known::Rfc3339};

use self::stays::Stays;
use super::config;
use crate::{
    http::{
        error::{Error, Result},
        params::Params,
        reply::Reply,
        request::Request,
        selection::typed,
    },
    json::{Place, is_zero},
};

const NANOS_PER_MILLI: i128 = 1_000_000;

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Shown<'a> {
    index: u64,
    time: String,
    kind: &'static str,
    #[serde(skip_serializing_if = "is_zero")]
    node: &'a str,
    #[serde(skip_serializing_if = "is_zero")]
    service_name: &'a str,
    #[serde(rename = "ServiceID", skip_serializing_if = "is_zero")]
    service_id: &'a str,
    #[serde(rename = "CheckID", skip_serializing_if = "is_zero")]
    check_id: &'a str,
    #[serde(skip_serializing_if = "is_zero")]
    entry_kind: &'a str,
    #[serde(skip_serializing_if = "is_zero")]
    name: &'a str,
    #[serde(skip_serializing_if = "is_zero")]
    from: &'static str,
    #[serde(skip_serializing_if = "is_zero")]
    to: &'static str,
    #[serde(skip_serializing_if = "is_zero")]
    output: &'a str,
    #[serde(flatten)]
    place: Place<'a>,
}

pub(in crate::http) async fn list(request: Request) -> Result<Reply> {
    let (params, namespaces) = (&request.params, request.namespaces());
    let (service, node) = (params.text("service"), params.text("node"));
    let times = time_in(params, "since")?.unwrap_or(i128::MIN)..=time_in(params, "until")?.unwrap_or(i128::MAX);
    if times.is_empty() {
        return Err(Error::invalid("?since is later than ?until"));
    }
    let limit = params.text("limit").map_or(Ok(None), |_| params.number("limit"))?.filter(|&limit| limit > 0);
    let limit = limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX);
    let instances = match service {
        Some(service) => Some(request.consult(instances_of(service, namespaces.are_all())).await?),
        None => None,
    };
    let is_named =
        |tenancy: &_, name: &str| namespaces.include(tenancy) && service.is_none_or(|it| names::same(it, name));
    let render = |answer: &Answer| {
        let stays = instances.as_ref().map(|instances| {
            let current = instances.rows().filter_map(|it: &Instance| it.service.as_ref());
            let history = answer.rows().filter(|it: &&Transition| is_named(&it.tenancy, &it.service_name));
            Stays::of(current.filter(|it| is_named(&it.tenancy, &it.name)), history)
        });
        let is_wanted = |it: &Transition| {
            // A node is in every namespace of its partition, and its health is that of each instance on it.
            let is_about = if !it.node.is_empty() && it.service_id.is_empty() {
                stays.as_ref().is_none_or(|stays| it.kind() == TransitionKind::Health && stays.span(it))
            } else {
                is_named(&it.tenancy, service_of(it))
            };
            is_about && node.is_none_or(|node| names::same(node, &it.node)) && times.contains(&unix_nanos(it))
        };
        let wanted = Vec::from_iter(typed::<Transition>(answer).filter(|(_, it)| is_wanted(it)));
        Reply::list(wanted.into_iter().rev().take(limit), shown)
    };
    request.read(Query::new(Kind::Timeline(All {})), render).await
}

/// No query has one service's instances in every namespace.
fn instances_of(service: &str, in_all_namespaces: bool) -> Query {
    let by_name = InstancesQuery { service: service.into(), mesh: false, with_checks: false };
    Query::new(if in_all_namespaces { Kind::AllInstances(All {}) } else { Kind::Instances(by_name) })
}

/// In nanoseconds since 1970.
fn time_in(params: &Params, name: &str) -> Result<Option<i128>> {
    // An offset's `+` arrives as a space unless it was escaped.
    let parse = |text: &str| match OffsetDateTime::parse(&text.replace(' ', "+"), &Rfc3339) {
        Ok(time) => Ok(time.unix_timestamp_nanos()),
        Err(_) => Err(Error::invalid(format!("?{name} must be a time such as 2030-01-02T15:04:05Z, not {text:?}"))),
    };
    params.text(name).map(parse).transpose()
}

fn unix_nanos(transition: &Transition) -> i128 {
    i128::from(transition.unix_millis) * NANOS_PER_MILLI
}

fn entry_kind(transition: &Transition) -> &str {
    config::kind_of(&transition.type_name).unwrap_or(&transition.type_name)
}

/// The kinds of entry that start with `service-` are named after the service that they configure.
fn service_of(transition: &Transition) -> &str {
    if entry_kind(transition).starts_with("service-") { &transition.name } else { &transition.service_name }
}

fn shown(transition: &Transition) -> Shown<'_> {
    let (kind, absent, present) = match transition.kind() {
        TransitionKind::Health => ("health", "", ""),
        TransitionKind::Service => ("service", "absent", "registered"),
        TransitionKind::Node => ("node", "absent", "registered"),
        TransitionKind::Config => ("config", "absent", "written"),
        TransitionKind::Unknown => ("unknown", "", ""),
    };
    let word = |standing| match standing {
        Standing::Absent => absent,
        Standing::Present => present,
        Standing::Passing => "passing",
        Standing::Warning => "warning",
        Standing::Critical => "critical",
    };
    let time = OffsetDateTime::from_unix_timestamp_nanos(unix_nanos(transition)).ok();
    Shown {
        index: transition.index,
        time: time.and_then(|time| time.format(&Rfc3339).ok()).unwrap_or_default(),
        kind,
        node: &transition.node,
        service_name: service_of(transition),
        service_id: &transition.service_id,
        check_id: &transition.check_id,
        entry_kind: entry_kind(transition),
        name: &transition.name,
        from: word(transition.from()),
        to: word(transition.to()),
        output: &transition.output,
        place: Place::of(&transition.tenancy),
    }
}
