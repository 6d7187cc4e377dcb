//! The kinds of config entry, and how each is read and shown.

mod service_intentions;
mod status;

use std::collections::BTreeMap;

use bytes::Bytes;
use legation_filter::ANY_KEY;
use legation_hcl::Fields;
use legation_proto::{Resource, ResourceType, names::WILDCARD};
use legation_resource_api::entry as codec;
use legation_resources::mesh::{
    ApiGateway, ExportedServices, FileSystemCertificate, HttpRoute, IngressGateway, InlineCertificate, JwtProvider,
    Mesh, ProxyDefaults, SamenessGroup, ServiceDefaults, ServiceIntentions, ServiceResolver, ServiceRouter,
    ServiceSplitter, TcpRoute, TerminatingGateway,
    intentions::{Breadth, Party},
};
use legation_uplink::Entry;
use serde::Serialize;

use crate::{
    http::error::{Error, Result},
    json::{self, Indexes, Place, specimen},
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

pub(super) struct Kind {
    pub(super) name: &'static str,
    pub(super) type_name: &'static str,
    /// The name of its one entry, which a write may leave out.
    pub(super) only_name: Option<&'static str>,
    /// Whether a controller stands between it and the proxies.
    pub(super) is_controlled: bool,
    pub(super) decode: fn(&Self, &mut Fields) -> Vec<u8>,
    pub(super) render: fn(&Self, &Resource) -> Bytes,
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

    pub(super) fn of_type(type_name: &str) -> Option<&'static Self> {
        KINDS.iter().find(|kind| kind.type_name == type_name)
    }

    pub(super) fn named(name: &str) -> Result<&'static Self> {
        KINDS.iter().find(|kind| kind.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
            let supported: Vec<_> = KINDS.iter().map(|kind| kind.name).collect();
            Error::invalid(format!(
                "config entries of the kind {name:?} are not supported, only {}",
                supported.join(", ")
            ))
        })
    }

    pub(super) fn json<'a>(&self, (entry, resource): (&'a Entry, &Resource)) -> &'a Bytes {
        entry.json(|| (self.render)(self, resource))
    }

    /// An entry as it is shown, with nothing left out.
    pub(super) fn full_entry(&self) -> serde_json::Value {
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

    pub(super) fn is_intentions(&self) -> bool {
        self.type_name == ServiceIntentions::TYPE_NAME
    }
}

/// Each kind is shown by a type of its own, so a filter sees an entry through its JSON.
pub(super) fn untyped(shown: &[u8]) -> serde_json::Value {
    serde_json::from_slice(shown).unwrap_or_default()
}
