//! `/v1/config`: Consul's config entries, which are resources to the servers.

mod service_intentions;
mod status;

use std::collections::BTreeMap;

use bytes::Bytes;
use http::StatusCode;
use legation_filter::ANY_KEY;
use legation_hcl::{Fields, Input};
use legation_local::decode::written_tenancy;
use legation_proto::{
    Change, Op, Query, Resource, ResourceQuery, ResourceType, Scope, Tenancy, Verb, names::WILDCARD, query,
};
use legation_resource_api::entry as codec;
use legation_resources::hooks_of;
use legation_resources::mesh::{
    ApiGateway, ExportedServices, FileSystemCertificate, HttpRoute, IngressGateway, InlineCertificate, JwtProvider,
    Mesh, ProxyDefaults, SamenessGroup, ServiceDefaults, ServiceIntentions, ServiceResolver, ServiceRouter,
    ServiceSplitter, TcpRoute, TerminatingGateway,
    intentions::{Breadth, Party},
};
use legation_uplink::{Answer, Entry};
use legation_xds::Settings;
use serde::Serialize;

use crate::http::{
    error::{Error, Result},
    json::{self, Empty, Indexes, Place, specimen},
    reply::Reply,
    request::Request,
    selection::typed,
};

/// Every kind of config entry.
static KINDS: &[Kind] = &[
    Kind::described::<ApiGateway>("api-gateway").controlled(),
    Kind::described::<ExportedServices>("exported-services").controlled(),
    Kind::described::<FileSystemCertificate>("file-system-certificate").controlled(),
    Kind::described::<HttpRoute>("http-route").controlled(),
    Kind::described::<IngressGateway>("ingress-gateway"),
    Kind::described::<InlineCertificate>("inline-certificate").controlled(),
    Kind::described::<JwtProvider>("jwt-provider"),
    Kind::described::<Mesh>("mesh").only_named(Mesh::NAME),
    Kind::described::<ProxyDefaults>("proxy-defaults").only_named(ProxyDefaults::NAME),
    Kind::described::<SamenessGroup>("sameness-group").controlled(),
    Kind::described::<ServiceDefaults>("service-defaults"),
    Kind::of::<ServiceIntentions>(),
    Kind::described::<ServiceResolver>("service-resolver"),
    Kind::described::<ServiceRouter>("service-router"),
    Kind::described::<ServiceSplitter>("service-splitter"),
    Kind::described::<TcpRoute>("tcp-route").controlled(),
    Kind::described::<TerminatingGateway>("terminating-gateway"),
];

/// The kind of config entry that a type of resource is, if any.
pub(super) fn kind_of(type_name: &str) -> Option<&'static str> {
    Kind::of_type(type_name).map(|kind| kind.name)
}

/// A type of resource whose entry does not mirror its message, so that it is read and shown by hand.
trait ConfigEntry: ResourceType {
    /// Its `Kind`.
    const KIND: &'static str;

    /// Reads the keys that are this kind's own.
    fn from_fields(fields: &mut Fields) -> Self;

    /// Shows those keys, for the resource that holds it.
    fn shown<'a>(&'a self, resource: &'a Resource) -> impl Serialize + 'a;

    /// An entry of which nothing is left out when it is shown, for `?filter`.
    fn specimen() -> Self;
}

struct Kind {
    name: &'static str,
    type_name: &'static str,
    /// The name of its one entry, which a write may leave out.
    only_name: Option<&'static str>,
    /// Whether a controller stands between it and the proxies.
    is_controlled: bool,
    decode: fn(&Self, &mut Fields) -> Vec<u8>,
    render: fn(&Self, &Resource) -> Bytes,
    specimen: fn(&Self) -> Vec<u8>,
}

impl Kind {
    /// A kind whose keys are the fields of its message.
    const fn described<T: ResourceType>(name: &'static str) -> Self {
        Self {
            name,
            type_name: T::TYPE_NAME,
            only_name: None,
            is_controlled: false,
            decode: |kind, fields| codec::read(kind.type_name, fields),
            render: |kind, resource| kind.around(resource, codec::show(kind.type_name, &resource.data)),
            specimen: |kind| codec::specimen(kind.type_name, ANY_KEY),
        }
    }

    const fn of<T: ConfigEntry>() -> Self {
        Self {
            decode: |_, fields| T::from_fields(fields).encode_to_vec(),
            render: |kind, resource| {
                let data = resource.data_as::<T>();
                kind.around(resource, data.as_ref().map(|data| data.shown(resource)))
            },
            specimen: |_| T::specimen().encode_to_vec(),
            ..Self::described::<T>(T::KIND)
        }
    }

    const fn only_named(self, name: &'static str) -> Self {
        Self { only_name: Some(name), ..self }
    }

    const fn controlled(self) -> Self {
        Self { is_controlled: true, ..self }
    }

    fn of_type(type_name: &str) -> Option<&'static Self> {
        KINDS.iter().find(|kind| kind.type_name == type_name)
    }

    fn named(name: &str) -> Result<&'static Self> {
        KINDS.iter().find(|kind| kind.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
            let supported: Vec<_> = KINDS.iter().map(|kind| kind.name).collect();
            Error::invalid(format!(
                "config entries of the kind {name:?} are not supported, only {}",
                supported.join(", ")
            ))
        })
    }

    fn json<'a>(&self, (entry, resource): (&'a Entry, &Resource)) -> &'a Bytes {
        entry.json(|| (self.render)(self, resource))
    }

    /// An entry as it is shown, with nothing left out.
    fn full_entry(&self) -> serde_json::Value {
        let (data, metadata) = ((self.specimen)(self).into(), specimen::map(specimen::text()));
        let (tenancy, type_name) = (specimen::tenancy(), self.type_name.into());
        let resource = Resource { tenancy, type_name, data, metadata, ..Resource::default() };
        untyped(&(self.render)(self, &resource))
    }

    /// Shows the keys that every entry has, around those that are this kind's own.
    fn around(&self, resource: &Resource, data: impl Serialize) -> Bytes {
        #[derive(Serialize)]
        #[serde(rename_all = "PascalCase")]
        struct Shown<'a, D> {
            kind: &'static str,
            #[serde(skip_serializing_if = "Option::is_none")]
            name: Option<&'a str>,
            #[serde(flatten)]
            place: Place<'a>,
            #[serde(flatten)]
            data: D,
            #[serde(skip_serializing_if = "BTreeMap::is_empty")]
            meta: &'a BTreeMap<String, String>,
            #[serde(skip_serializing_if = "Option::is_none")]
            status: Option<status::Status<'a>>,
            #[serde(flatten)]
            indexes: Indexes,
        }

        let Resource { metadata, create_index, modify_index, .. } = resource;
        let indexes = Indexes { create_index: *create_index, modify_index: *modify_index };
        let (tenancy, name) = match Party::destination_of(resource) {
            all if all.breadth() == Breadth::Partition && self.is_intentions() => (all.tenancy(), WILDCARD),
            _ => (resource.tenancy.clone(), resource.name.as_str()),
        };
        // The entry that is named for its kind has no `Name`.
        let name = (self.only_name != Some(self.name)).then_some(name);
        let (place, status) = (Place::of(&tenancy), status::Status::of(resource).filter(|_| self.is_controlled));
        json::render(&Shown { kind: self.name, name, place, data, meta: metadata, status, indexes })
    }

    fn is_intentions(&self) -> bool {
        self.type_name == ServiceIntentions::TYPE_NAME
    }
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
            json::join(typed(answer).map(|row| kind.json(row)).filter(|shown| filter.admits(|| untyped(shown))))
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

/// Each kind is shown by a type of its own, so a filter sees an entry through its JSON.
fn untyped(shown: &[u8]) -> serde_json::Value {
    serde_json::from_slice(shown).unwrap_or_default()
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
