//! Issues the link's certificates, and reads identities back from them.
//!
//! A subject is `OU=server` or `OU=node`, and `CN=<name>`. Only a server's certificate has the name and the key usage
//! that a dialer asks for, and a requester chooses nothing but its key and `CN`, so a node never passes as a server.

use std::time::{Duration, SystemTime};

use rcgen::{
    BasicConstraints, CertificateParams, CertificateSigningRequestParams, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, Issuer, KeyUsagePurpose, PublicKeyData,
};
use rustls::pki_types::CertificateDer;
use uuid::Uuid;

use super::tls::{Identity, SERVER_NAME};
use super::{ClusterKey, generate_key, sha256};
use crate::Peer;

const SERVER_ROLE: &str = "server";
const NODE_ROLE: &str = "node";

pub(super) const NODE_LIFETIME: Duration = Duration::from_secs(365 * 24 * 3600);

/// How far a server's clock may be behind that of the server that enrolled a node.
const CLOCK_SKEW: Duration = Duration::from_secs(3600);

impl ClusterKey {
    /// The CA's certificate. Only its name and key matter, so each server makes its own copy.
    pub(super) fn ca_certificate(&self) -> CertificateDer<'static> {
        ca_params().self_signed(self.ca_key()).expect("the CA's parameters are valid").into()
    }

    /// A fresh key and certificate for a server. They do not expire: they are never stored, and their holder could
    /// issue more.
    pub(crate) fn server_identity(&self, name: &str) -> Identity {
        let mut params = leaf_params(SERVER_ROLE, name);
        params.subject_alt_names = vec![rcgen::SanType::DnsName(SERVER_NAME.try_into().expect("the name is ASCII"))];
        params.extended_key_usages.push(ExtendedKeyUsagePurpose::ServerAuth);
        let key = generate_key();
        Identity::new(vec![self.sign(&params, &key), self.ca_certificate()], &key)
    }

    /// A node's certificate for the public key of `signing_request`. Whatever else that asks for is ignored.
    pub(crate) fn certify_node(
        &self,
        name: &str,
        signing_request: &[u8],
        now: SystemTime,
    ) -> Result<CertificateDer<'static>, rcgen::Error> {
        let public_key = CertificateSigningRequestParams::from_der(&signing_request.into())?.public_key;
        let mut params = leaf_params(NODE_ROLE, name);
        params.not_before = (now - CLOCK_SKEW).into();
        params.not_after = (now + NODE_LIFETIME).into();
        Ok(self.sign(&params, &public_key))
    }

    fn sign(&self, params: &CertificateParams, key: &impl PublicKeyData) -> CertificateDer<'static> {
        params.signed_by(key, &Issuer::new(ca_params(), self.ca_key())).expect("a leaf's parameters are valid").into()
    }
}

fn ca_params() -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, "Legation link CA");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    params
}

fn leaf_params(role: &str, name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::OrganizationalUnitName, role);
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::ExplicitNoCa;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
    params
}

/// Whose chain this is, once TLS has verified it.
pub(crate) fn identify(chain: &[CertificateDer<'_>]) -> Peer {
    chain.first().and_then(|leaf| describe(leaf)).map_or(Peer::Anonymous, |(peer, _)| peer)
}

/// The subject of a certificate, and when it expires.
pub(super) fn describe(certificate: &[u8]) -> Option<(Peer, SystemTime)> {
    let (_, certificate) = x509_parser::parse_x509_certificate(certificate).ok()?;
    let name = certificate.subject().iter_common_name().next()?.as_str().ok()?.to_owned();
    let peer = match certificate.subject().iter_organizational_unit().next()?.as_str().ok()? {
        SERVER_ROLE => Peer::Server { name },
        NODE_ROLE => Peer::Node { name, id: node_id(certificate.public_key().raw) },
        _ => return None,
    };
    Some((peer, certificate.validity().not_after.to_datetime().into()))
}

pub(super) fn node_id(subject_public_key_info: &[u8]) -> Uuid {
    let digest = sha256(subject_public_key_info);
    uuid::Builder::from_custom_bytes(std::array::from_fn(|i| digest[i])).into_uuid()
}
