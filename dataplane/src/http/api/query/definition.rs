//! A prepared query's JSON, in and out.

use std::collections::BTreeMap;

use legation_hcl::{Fields, Input, parse_duration};
use legation_local::decode::written_tenancy;
use legation_proto::Resource;
use legation_resources::discovery::{PreparedQuery, QueryTarget, QueryTemplate, Resolved, check_template};
use serde::Serialize;

use crate::{
    http::api::catalog::decode::saturating_nanos,
    json::{Indexes, Place, unless_empty},
};

/// The one type of template.
const NAME_PREFIX_MATCH: &str = "name_prefix_match";

/// The resource for a body. Its name is the body's `ID`.
pub(in crate::http::api) fn decode(input: &Input) -> Option<Resource> {
    let (resource, query) = input.fields(|fields| {
        fields.ignore(["create_index", "modify_index"]);
        let (dns_ttl_text, dns_ttl_nanos) = fields.with("dns", dns).flatten().unzip();
        let query = PreparedQuery {
            template: fields.with("template", template).flatten(),
            dns_ttl_text: dns_ttl_text.unwrap_or_default(),
            dns_ttl_nanos,
            token: fields.or_default("token"),
            ..fields.required_with("service", |input| input.fields(service)).unwrap_or_default()
        };
        let (id, name): (String, String) = (fields.or_default("id"), fields.or_default("name"));
        // Any number of queries may have no name, but a template with none catches every name, so there is only one.
        let alias = Some(name).filter(|name| !name.is_empty() || query.template.is_some());
        (Resource { alias, session: fields.or_default("session"), ..Resource::new(&id, &query) }, query)
    })?;
    input.accept(check_template(&query)).map(|()| resource)
}

fn service(fields: &mut Fields) -> PreparedQuery {
    fields.refuse("sameness_group", "a query cannot follow a sameness group: list its peers in Failover.Targets");
    PreparedQuery {
        service: fields.required("service"),
        service_tenancy: written_tenancy(fields),
        mesh: fields.or_default("connect"),
        tags: fields.or_default("tags"),
        node_meta: fields.or_default("node_meta"),
        service_meta: fields.or_default("service_meta"),
        only_passing: fields.or_default("only_passing"),
        ignored_checks: fields.or_default("ignore_check_ids"),
        near: fields.or_default("near"),
        peer: fields.or_default("peer"),
        ..fields.with("failover", failover).unwrap_or_default()
    }
}

/// A query that has only its failover.
fn failover(input: &Input) -> Option<PreparedQuery> {
    input.fields(|fields| PreparedQuery {
        failover_nearest: fields.or_default("nearest_n"),
        failover_datacenters: fields.or_default("datacenters"),
        failover_targets: fields.list_with("targets", target),
        ..PreparedQuery::default()
    })
}

fn target(input: &Input) -> Option<QueryTarget> {
    input.fields(|fields| {
        fields.refuse(["partition", "namespace"], "a query fails over to its own service, in a Datacenter or a Peer");
        QueryTarget { datacenter: fields.or_default("datacenter"), peer: fields.or_default("peer") }
    })
}

/// Go clients send a template with no type for a query that is none.
fn template(input: &Input) -> Option<Option<QueryTemplate>> {
    input.fields(|fields| {
        let is_template = fields.nonzero("type").and_then(|input| input.word(&[(NAME_PREFIX_MATCH, ())])).is_some();
        if !is_template {
            fields.warn(["regexp", "remove_empty_tags"], "it has no effect without the template's Type");
        }
        let (regexp, remove_empty_tags) = (fields.or_default("regexp"), fields.or_default("remove_empty_tags"));
        is_template.then_some(QueryTemplate { regexp, remove_empty_tags })
    })
}

fn dns(input: &Input) -> Option<Option<(String, u64)>> {
    input.fields(|fields| {
        let ttl = fields.nonzero("ttl")?;
        let text = ttl.text()?;
        Some((text.to_owned(), saturating_nanos(ttl.accept(parse_duration(text))?)))
    })
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Shown<'a> {
    #[serde(rename = "ID")]
    id: &'a str,
    name: &'a str,
    session: &'a str,
    token: &'a str,
    template: Template<'a>,
    service: Service<'a>,
    #[serde(rename = "DNS")]
    dns: Dns<'a>,
    #[serde(flatten)]
    indexes: Indexes,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Template<'a> {
    r#type: &'static str,
    regexp: &'a str,
    remove_empty_tags: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Service<'a> {
    service: &'a str,
    #[serde(flatten)]
    place: Place<'a>,
    #[serde(skip_serializing_if = "str::is_empty")]
    peer: &'a str,
    failover: Failover<'a>,
    only_passing: bool,
    #[serde(rename = "IgnoreCheckIDs")]
    ignore_check_ids: Option<&'a Vec<String>>,
    near: &'a str,
    tags: Option<&'a Vec<String>>,
    node_meta: Option<&'a BTreeMap<String, String>>,
    service_meta: Option<&'a BTreeMap<String, String>>,
    connect: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Failover<'a> {
    nearest_n: u32,
    datacenters: Option<&'a Vec<String>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    targets: Vec<Target<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Target<'a> {
    peer: &'a str,
    datacenter: &'a str,
}

#[derive(Serialize)]
pub(super) struct Dns<'a> {
    #[serde(rename = "TTL")]
    ttl: &'a str,
}

impl<'a> Shown<'a> {
    pub(super) fn new(Resolved { resource, query }: &'a Resolved) -> Self {
        let template = |QueryTemplate { regexp, remove_empty_tags }: &'a QueryTemplate| Template {
            r#type: NAME_PREFIX_MATCH,
            regexp,
            remove_empty_tags: *remove_empty_tags,
        };
        Self {
            id: &resource.name,
            name: resource.alias(),
            session: &resource.session,
            token: &query.token,
            template: query.template.as_ref().map(template).unwrap_or_default(),
            service: Service::new(query),
            dns: Dns::new(query),
            indexes: Indexes { create_index: resource.create_index, modify_index: resource.modify_index },
        }
    }
}

impl<'a> Service<'a> {
    fn new(query: &'a PreparedQuery) -> Self {
        Self {
            service: &query.service,
            place: Place::of(&query.service_tenancy),
            peer: &query.peer,
            failover: Failover {
                targets: query
                    .failover_targets
                    .iter()
                    .map(|QueryTarget { datacenter, peer }| Target { peer, datacenter })
                    .collect(),
                nearest_n: query.failover_nearest,
                datacenters: unless_empty(&query.failover_datacenters),
            },
            only_passing: query.only_passing,
            ignore_check_ids: unless_empty(&query.ignored_checks),
            near: &query.near,
            tags: unless_empty(&query.tags),
            node_meta: unless_empty(&query.node_meta),
            service_meta: unless_empty(&query.service_meta),
            connect: query.mesh,
        }
    }
}

impl<'a> Dns<'a> {
    pub(super) fn new(query: &'a PreparedQuery) -> Self {
        Self { ttl: &query.dns_ttl_text }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::http::api::decoded;

    #[test]
    fn a_query_is_shown_as_it_was_written() {
        let written = json!({
            "ID": "id", "Name": "geo", "Session": "s", "Token": "", "CreateIndex": 0, "ModifyIndex": 0,
            "Template": {"Type": "name_prefix_match", "Regexp": "-(.+)", "RemoveEmptyTags": true},
            "Service": {
                "Service": "web", "Failover": {"NearestN": 2, "Datacenters": ["dc2"]}, "OnlyPassing": true,
                "IgnoreCheckIDs": ["disk"], "Near": "_agent", "Tags": ["${match(1)}"], "NodeMeta": {"a": "b"},
                "ServiceMeta": {"c": "d"}, "Connect": true,
            },
            "DNS": {"TTL": "90s"},
        });
        let resource = &decoded(&written.to_string(), decode).unwrap();
        let resolved = Resolved { resource, query: resource.data_as().unwrap() };
        assert_eq!(resolved.query.dns_ttl_nanos, Some(90_000_000_000));
        assert_eq!(serde_json::to_value(Shown::new(&resolved)).unwrap(), written);
    }

    #[test]
    fn what_a_go_client_leaves_unset_means_nothing() {
        let body = json!({
            "ID": "", "Name": "", "Session": "", "Token": "", "DNS": {"TTL": ""},
            "Template": {"Type": "", "Regexp": "", "RemoveEmptyTags": false},
            "Service": {
                "Service": "web", "SamenessGroup": "", "Peer": "", "Namespace": "", "Tags": Value::Null,
                "Failover": {"NearestN": 0, "Datacenters": null, "Targets": null},
            },
        });
        let query = PreparedQuery { service: "web".into(), ..PreparedQuery::default() };
        assert_eq!(decoded(&body.to_string(), decode), Ok(Resource::new("", &query)));
    }
}
