//! `/v1/connect/ca` and `/v1/agent/connect/ca`: the mesh's roots and leaves.

mod configuration;

use http::{HeaderValue, header::CACHE_CONTROL};
use legation_proto::{All, CaRoot, CaRoots, Query, Subject, acl::Authorizer, query::Kind};
use legation_uplink::Answer;
use serde::Serialize;

pub(in crate::http) use self::configuration::{configuration, configure, rotate};
use crate::{
    http::{
        error::{Error, Result},
        read::{INDEX, Mode, Wait},
        reply::Reply,
        request::Request,
    },
    json::{Indexes, Place, UnixTime, unless_empty},
    mesh::{Holder, Leaf},
};

pub(in crate::http) async fn roots(request: Request) -> Result<Reply> {
    read_roots(&request, Mode::of(&request)?).await
}

/// The roots as this dataplane holds them, so that a native service can start with the servers down.
pub(in crate::http) async fn held_roots(request: Request) -> Result<Reply> {
    request.authorizer().await?;
    let request = request.by_the_node();
    read_roots(&request, Mode::cached(&request)?).await
}

async fn read_roots(request: &Request, mode: Mode) -> Result<Reply> {
    let no_roots = || Error::Unavailable("the mesh's CA has not been created yet".into()).into();
    let render = |answer: &Answer| answer.first().map_or_else(no_roots, |roots| Reply::json(&Roots::new(roots)));
    request.read_in(mode, Query::new(Kind::CaRoots(All {})), render).await
}

/// A service's certificate and key. With `?index`, it waits for a later one.
pub(in crate::http) async fn leaf(request: Request) -> Result<Reply> {
    let (uplink, index, wait) = (request.uplink().await?, request.blocking_index()?, Wait::new(&request.params)?);
    let tenancy = request.one_tenancy(&None)?;
    let may_have = |caller: &Authorizer| caller.require(Subject::Service.write().of(&request.name).within(&tenancy));
    request.authorize(|caller| may_have(caller)).await?;
    let mut watch = request.context.leaves.watch(Holder::service(&tenancy, &request.name), uplink.credential())?;
    while watch.loaded().await?.index <= index && request.wait_while(wait, may_have, watch.changed()).await?.is_some() {
    }
    let leaf = watch.loaded().await?;
    let reply = Reply::json(&IssuedLeaf::new(&leaf)).header(INDEX, leaf.index);
    Ok(reply.header(CACHE_CONTROL, HeaderValue::from_static("no-store")))
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Roots<'a> {
    #[serde(rename = "ActiveRootID")]
    active_root_id: &'a str,
    trust_domain: &'a str,
    roots: Vec<Root<'a>>,
}

impl<'a> Roots<'a> {
    fn new(all: &'a CaRoots) -> Self {
        let roots = all.roots.iter().map(|root| Root::new(root, all)).collect();
        Self { active_root_id: &all.active_root_id, trust_domain: &all.trust_domain, roots }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Root<'a> {
    #[serde(rename = "ID")]
    id: &'a str,
    name: &'a str,
    serial_number: u64,
    #[serde(rename = "SigningKeyID")]
    signing_key_id: &'a str,
    external_trust_domain: &'a str,
    not_before: UnixTime,
    not_after: UnixTime,
    root_cert: &'a str,
    intermediate_certs: Option<&'a [String]>,
    active: bool,
    private_key_type: &'a str,
    private_key_bits: u32,
    #[serde(flatten)]
    indexes: Indexes,
}

impl<'a> Root<'a> {
    fn new(root: &'a CaRoot, all: &'a CaRoots) -> Self {
        Self {
            id: &root.id,
            name: &root.name,
            serial_number: root.serial_number,
            signing_key_id: &root.signing_key_id,
            external_trust_domain: all.trust_domain.trim_end_matches(".consul"),
            not_before: UnixTime(root.not_before_unix),
            not_after: UnixTime(root.not_after_unix),
            root_cert: &root.certificate_pem,
            intermediate_certs: unless_empty(root.intermediate_pems.as_slice()),
            active: root.id == all.active_root_id,
            private_key_type: &root.key_type,
            private_key_bits: root.key_bits,
            indexes: Indexes { create_index: root.create_index, modify_index: root.modify_index },
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct IssuedLeaf<'a> {
    serial_number: &'a str,
    #[serde(rename = "CertPEM")]
    cert_pem: &'a str,
    #[serde(rename = "PrivateKeyPEM")]
    private_key_pem: &'a str,
    service: &'a str,
    #[serde(rename = "ServiceURI")]
    service_uri: &'a str,
    valid_after: UnixTime,
    valid_before: UnixTime,
    #[serde(flatten)]
    place: Place<'a>,
    #[serde(flatten)]
    indexes: Indexes,
}

impl<'a> IssuedLeaf<'a> {
    fn new(leaf: &'a Leaf) -> Self {
        Self {
            serial_number: &leaf.certificate.serial_number,
            cert_pem: &leaf.certificate.chain_pem,
            private_key_pem: &leaf.private_key_pem,
            service: &leaf.service,
            service_uri: &leaf.certificate.spiffe_id,
            valid_after: UnixTime(leaf.certificate.not_before_unix),
            valid_before: UnixTime(leaf.certificate.not_after_unix),
            place: Place::of(&leaf.tenancy),
            indexes: Indexes { create_index: leaf.index, modify_index: leaf.index },
        }
    }
}
