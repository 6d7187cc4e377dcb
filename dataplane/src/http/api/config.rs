//! `/v1/config`: Consul's config entries, which are resources to the servers.

mod kinds;

use http::StatusCode;
use legation_hcl::Input;
use legation_local::decode::written_tenancy;
use legation_proto::{
    Change, Op, Query, Resource, ResourceQuery, ResourceType, Scope, Tenancy, Verb, names::WILDCARD, query,
};
use legation_resources::hooks_of;
use legation_resources::mesh::{
    ProxyDefaults, ServiceIntentions,
    intentions::{Breadth, Party},
};
use legation_uplink::Answer;
use legation_xds::Settings;

use self::kinds::{Kind, untyped};
use crate::http::{
    error::{Error, Result},
    reply::Reply,
    request::Request,
    selection::typed,
};
use crate::json::Empty;

/// The kind of config entry that a type of resource is, if any.
pub(super) fn kind_of(type_name: &str) -> Option<&'static str> {
    Kind::of_type(type_name).map(|kind| kind.name)
}

/// Puts an entry where it is kept. Only the intentions of a whole partition are not kept where they are written.
fn placed(request: &Request, mut entry: Resource) -> Result<Resource> {
    let party = Party::new(&request.tenancy_for(&entry.tenancy), &entry.name);
    let tenancy = if party.breadth() == Breadth::Partition && entry.type_name == ServiceIntentions::TYPE_NAME {
        let (tenancy, name) = party.entry_key();
        entry.name = name.into();
        tenancy
    } else {
        request.one_tenancy(&entry.tenancy)?
    };
    Ok(Resource { tenancy: Tenancy::spelt_out(tenancy.as_ref()), ..entry })
}

/// Says why no one can tell what an entry does to the proxies, if a controller must act on it first.
pub(super) fn require_direct(entry: &Resource) -> std::result::Result<(), String> {
    match Kind::of_type(&entry.type_name).filter(|kind| kind.is_controlled) {
        Some(Kind { name, .. }) => {
            Err(format!("{name} entries reach proxies through a controller, which is not followed"))
        }
        None => Ok(()),
    }
}

/// The write that a request asks for.
pub(super) async fn write_in(request: &mut Request) -> Result<(Verb, Resource)> {
    let cas = request.params.number("cas")?;
    let entry = Resource { modify_index: cas.unwrap_or_default(), ..request.body.decode_with(entry).await? };
    if let Some(defaults) = entry.data_as::<ProxyDefaults>() {
        request.body.warnings.extend(Settings::warnings_about(&defaults.config));
    }
    Ok((if cas.is_some() { Verb::Cas } else { Verb::Set }, placed(request, entry)?))
}

/// The deletion that a request asks for.
pub(super) fn deletion_in(request: &Request) -> Result<(Verb, Resource)> {
    let (entry, cas) = (named_in_path(request)?, request.params.number("cas")?);
    if entry.name.is_empty() {
        return Err(Error::NotFound("the path names no entry: it must end in KIND/NAME".into()));
    }
    let verb = if cas.is_some() { Verb::DeleteCas } else { Verb::Delete };
    Ok((verb, Resource { modify_index: cas.unwrap_or_default(), ..entry }))
}

pub(in crate::http) async fn put(mut request: Request) -> Result<Reply> {
    let (verb, entry) = write_in(&mut request).await?;
    request.attempt(Op::resource(verb, entry)).await
}

/// One entry, or all of a kind.
pub(in crate::http) async fn get(request: Request) -> Result<Reply> {
    let (kind, name) = kind_and_name(&request)?;
    if name.is_empty() {
        let filter = request.filter(|| kind.full_entry())?;
        let render = |answer: &Answer| {
            Reply::join(typed(answer).map(|row| kind.json(row)).filter(|shown| filter.admits(|| untyped(shown))))
        };
        return request.read(Query::new(query::Kind::Resources(kind.type_name.into())), render).await;
    }
    let render = |answer: &Answer| match typed(answer).next() {
        Some(row) => Reply::rendered(kind.json(row).clone()),
        // Clients match the start of this text.
        None => {
            Reply::text(format!("Config entry not found for {:?} / {name:?}", kind.name)).status(StatusCode::NOT_FOUND)
        }
    };
    let Resource { tenancy, type_name, name, .. } = named_in_path(&request)?;
    request
        .read(Query { tenancy, ..Query::new(query::Kind::Resource(ResourceQuery { type_name, name })) }, render)
        .await
}

pub(in crate::http) async fn delete(request: Request) -> Result<Reply> {
    let (verb, entry) = deletion_in(&request)?;
    if verb == Verb::DeleteCas {
        return request.attempt(Op::resource(verb, entry)).await;
    }
    let outcome = request.commit(Change::new([Op::resource(verb, entry)])).await?;
    Ok(Reply::json(&Empty {}).warnings(outcome.warnings))
}

/// The entry that the path names, with no data.
pub(super) fn named_in_path(request: &Request) -> Result<Resource> {
    let (kind, name) = kind_and_name(request)?;
    placed(request, Resource { type_name: kind.type_name.into(), name: name.into(), ..Resource::default() })
}

fn kind_and_name(request: &Request) -> Result<(&'static Kind, &str)> {
    let (kind, name) = request.name.split_once('/').unwrap_or((&request.name, ""));
    Ok((Kind::named(kind)?, name))
}

fn entry(input: &Input) -> Option<Resource> {
    input.fields(|fields| {
        let Some(kind) = fields.required_with("kind", |input| input.accept(Kind::named(input.text()?))) else {
            fields.ignore_rest();
            return None;
        };
        let is_wildcard = |input: &Input| kind.is_intentions() && input.text() == Some(WILDCARD);
        let tenancy = match fields.get("namespace").filter(is_wildcard) {
            Some(_) => Tenancy::written(&fields.or_default::<String>("partition"), WILDCARD),
            None => written_tenancy(fields),
        };
        fields.ignore(["create_index", "modify_index", "hash"]);
        if kind.is_controlled {
            fields.ignore("status");
        }
        let is_partitions = hooks_of(kind.type_name).is_ok_and(|hooks| hooks.scope() < Scope::Namespace);
        if is_partitions && !Tenancy::folded(tenancy.as_ref()).namespace.is_empty() {
            input.at("namespace").fault(format!("a {} entry is for a whole partition", kind.name));
        }
        Some(Resource {
            tenancy,
            type_name: kind.type_name.into(),
            name: match kind.only_name {
                Some(only) => fields.nonzero("name").and_then(|name| name.decode()).unwrap_or_else(|| only.into()),
                None => fields.required("name"),
            },
            metadata: fields.or_default("meta"),
            data: (kind.decode)(kind, fields).into(),
            ..Resource::default()
        })
    })?
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::http::api::decoded;

    #[test]
    fn an_entry_reads_back_what_it_shows() {
        let written = r#"{"kind": "service-intentions", "name": "api", "meta": {"owner": "a"},
            "sources": [{"name": "web", "action": "allow", "description": "why"}, {"name": "*", "action": "deny"}]}"#;
        let resource = decoded(written, entry).unwrap();
        let kind = Kind::named("service-intentions").unwrap();
        let shown = (kind.render)(kind, &resource);
        assert_eq!(
            shown,
            concat!(
                r#"{"Kind":"service-intentions","Name":"api","Sources":["#,
                r#"{"Name":"web","Action":"allow","Description":"why","Precedence":9,"Type":"consul"},"#,
                r#"{"Name":"*","Action":"deny","Precedence":8,"Type":"consul"}],"#,
                r#""Meta":{"owner":"a"},"CreateIndex":0,"ModifyIndex":0}"#
            )
        );
        assert_eq!(decoded(str::from_utf8(&shown).unwrap(), entry), Ok(resource));
    }

    #[test]
    fn another_kind_is_refused_by_name_and_nothing_else_is_blamed() {
        let faults = decoded(r#"{"Kind": "udp-route", "Name": "api", "Parents": []}"#, entry).unwrap_err();
        assert!(faults.starts_with(r#"body:1: Kind: config entries of the kind "udp-route" are not supported, only "#));
        assert!(faults.contains("service-router") && !faults.contains("Parents"), "{faults}");
    }

    #[test]
    fn an_entry_of_a_whole_partition_takes_no_namespace() {
        let faults = decoded(r#"{"Kind": "proxy-defaults", "Namespace": "team"}"#, entry).unwrap_err();
        assert_eq!(faults, "body:1: Namespace: a proxy-defaults entry is for a whole partition");
    }

    #[test]
    fn rules_for_single_requests_read_back() {
        let written = serde_json::json!({"Kind": "service-intentions", "Name": "api", "Namespace": "a", "Partition": "b",
            "JWT": {"Providers": [{"Name": "okta"}]}, "CreateIndex": 0, "ModifyIndex": 0,
            "Sources": [{"Name": "*", "Namespace": "*", "Precedence": 7, "Type": "consul",
                "Permissions": [{"Action": "deny", "HTTP": {"PathPrefix": "/admin", "Methods": ["PUT"]}}]}]});
        let kind = Kind::named("service-intentions").unwrap();
        assert_eq!(untyped(&(kind.render)(kind, &decoded(&written.to_string(), entry).unwrap())), written);
    }
}
