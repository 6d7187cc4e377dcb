//! The definition of a service.

use std::collections::{BTreeMap, BTreeSet};

use legation_hcl::{Decode, Fields, Input};
use legation_proto::{Credential, Locality, Service, ServiceAddress, ServiceKind, Tenancy, Weights};

use super::{
    CheckDefinition,
    fields::{NO_SOCKETS, port, token},
    proxy::proxy,
    registration::Registration,
    sidecar, written_tenancy,
};

/// A service of this node, with its checks and its sidecar.
#[derive(Clone, Debug, PartialEq)]
pub struct ServiceDefinition {
    pub(crate) main: Registration,
    pub(crate) sidecar: Option<Registration>,
}

/// A service as the catalog and transactions take it: named by `Service`, with no checks and no sidecar.
///
/// It has no node, and has not been validated, since some operations need only its id.
#[derive(Clone, Debug, PartialEq)]
pub struct CatalogService(pub Service);

impl ServiceDefinition {
    /// Its id, which is its name unless it was given another.
    pub fn id(&self) -> &str {
        &self.main.service.id
    }

    /// Its namespace and partition, as far as it names them.
    pub fn tenancy(&self) -> &Option<Tenancy> {
        &self.main.service.tenancy
    }

    /// Takes from `outer` what it leaves unsaid of those.
    pub fn within(mut self, outer: &Option<Tenancy>) -> Self {
        for Registration { service, .. } in std::iter::once(&mut self.main).chain(&mut self.sidecar) {
            service.tenancy = Tenancy::inheriting(service.tenancy.take(), outer.as_ref());
        }
        self
    }

    pub(crate) fn registrations(&self) -> impl Iterator<Item = &Registration> {
        std::iter::once(&self.main).chain(&self.sidecar)
    }

    /// Takes a token unless it has one, and hands its own down to a sidecar that has none.
    pub(crate) fn inheriting(mut self, token: Option<&Credential>) -> Self {
        self.main.token = self.main.token.or_else(|| token.cloned());
        if let Some(Registration { token: inherited @ None, .. }) = &mut self.sidecar {
            inherited.clone_from(&self.main.token);
        }
        self
    }
}

impl Decode for ServiceDefinition {
    fn decode(input: &Input) -> Option<Self> {
        let (mut main, sidecar) = registration(input, |input| {
            Some(registration(input, |input| input.fail::<()>("a sidecar cannot have a sidecar"))?.0)
        })?;
        if main.service.id.is_empty() {
            main.service.id = main.service.name.clone();
        }
        main.name_checks();
        main.verify(input)?;

        let sidecar = match sidecar {
            Some(given) => Some(sidecar::complete(given, &main, &input.at("connect").at("sidecar_service"))?),
            None => None,
        };
        let definition = Self { main, sidecar };
        let mut ids = BTreeSet::new();
        let repeated = definition.registrations().flat_map(|each| &each.checks).find(|check| !ids.insert(&check.id));
        match repeated {
            Some(check) => input.fail(format!("two checks have the id {:?}", check.id)),
            None => Some(definition),
        }
    }
}

impl Decode for CatalogService {
    fn decode(input: &Input) -> Option<Self> {
        input.fields(|fields| {
            let mut service = shared_keys(fields);
            service.name = fields.or_default("service");
            if service.id.is_empty() {
                service.id = service.name.clone();
            }
            service.modify_index = fields.or_default("modify_index");
            let native = fields.with("connect", |input| {
                input.fields(|fields| {
                    fields.refuse("sidecar_service", "a sidecar is registered with its node's dataplane");
                    fields.or_default("native")
                })
            });
            service.connect_native = native.unwrap_or_default();
            fields.refuse("peer_name", "only a peer registers what it exports");
            fields.ignore(["create_index", "content_hash", "datacenter"]);
            Self(service)
        })
    }
}

/// Reads a service or a sidecar as written, with `read_sidecar` for its `connect.sidecar_service`.
fn registration<S>(input: &Input, read_sidecar: impl FnOnce(&Input) -> Option<S>) -> Option<(Registration, Option<S>)> {
    input.fields(|fields| {
        let token = token(fields, "token");
        let mut service = Service { name: fields.or_default("name"), ..shared_keys(fields) };
        let checks = ["check", "checks"].into_iter().flat_map(|key| fields.list_with(key, inner_check));
        let checks = checks.flatten().collect();
        let connect = fields.with("connect", |input| {
            input.fields(|fields| {
                service.connect_native = fields.or_default("native");
                fields.with("sidecar_service", read_sidecar)
            })
        });
        (Registration { service, checks, token }, connect.flatten())
    })
}

/// Client libraries send an empty check for no check.
fn inner_check(input: &Input) -> Option<Option<CheckDefinition>> {
    if input.is_zero() {
        return Some(None);
    }
    let check = CheckDefinition::decode_unnamed(input)?;
    if !check.service_id.is_empty() {
        input.at("service_id").warn("has no effect: a check inside a service belongs to that service");
    }
    Some(Some(check))
}

/// The keys that a service has both on a node and in the catalog.
fn shared_keys(fields: &mut Fields) -> Service {
    fields.refuse("socket_path", NO_SOCKETS);
    fields.refuse("ports", "a service has one `port`");
    let meta = fields.optional("meta");
    Service {
        tenancy: written_tenancy(fields),
        id: fields.or_default("id"),
        kind: fields.with("kind", kind).unwrap_or_default().into(),
        tags: fields.or_default("tags"),
        address: fields.or_default("address"),
        port: port(fields, "port"),
        tagged_addresses: fields.with("tagged_addresses", |input| input.map(address)).unwrap_or_default(),
        empty_meta: meta.as_ref().is_some_and(BTreeMap::is_empty),
        meta: meta.unwrap_or_default(),
        weights: fields.nonzero("weights").and_then(|input| weights(&input)),
        enable_tag_override: fields.or_default("enable_tag_override"),
        proxy: fields.nonzero("proxy").and_then(|input| proxy(&input)).map(Box::new),
        locality: fields.nonzero("locality").and_then(|input| locality(&input)),
        ..Service::default()
    }
}

fn kind(input: &Input) -> Option<ServiceKind> {
    let words = ServiceKind::ALL.map(|kind| (kind.as_str(), kind));
    input.word(&[&[("typical", ServiceKind::Typical)], &words[..]].concat())
}

fn address(input: &Input) -> Option<ServiceAddress> {
    input.fields(|fields| ServiceAddress { address: fields.or_default("address"), port: port(fields, "port") })
}

fn weights(input: &Input) -> Option<Weights> {
    input.fields(|fields| Weights {
        passing: fields.optional("passing").unwrap_or(1),
        warning: fields.optional("warning").unwrap_or(1),
    })
}

/// Reads the region and zone of a node or a service.
pub fn locality(input: &Input) -> Option<Locality> {
    input.fields(|fields| Locality { region: fields.or_default("region"), zone: fields.or_default("zone") })
}
