//! Issues the link's certificates.
//!
//! Only a server's certificate has the name and the key usage that a dialer asks for, and a requester chooses nothing
//! but its key and its own name, so a node never passes as a server.

use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PublicKeyData,
};
use rustls::pki_types::CertificateDer;

use super::certificate::{CLOCK_SKEW, NODE_ROLE, SERVER_NAME, SERVER_ROLE};
use super::text::Hidden;
use super::{CaPin, Validity};

/// One key of the link's CA.
#[derive(Clone, Debug)]
pub(crate) struct Authority {
    key: Hidden<Arc<KeyPair>>,
    pub(crate) pin: CaPin,
}

impl Authority {
    pub(super) fn new(key: KeyPair) -> Self {
        Self { pin: CaPin::of(&key.subject_public_key_info()), key: Hidden(Arc::new(key)) }
    }

    pub(super) fn key(&self) -> &KeyPair {
        &self.key.0
    }

    /// The CA's certificate. Only its name and key matter, so each server makes its own copy.
    pub(super) fn certificate(&self) -> CertificateDer<'static> {
        ca_params().self_signed(self.key()).expect("the CA's parameters are valid").into()
    }

    pub(super) fn certify_server(&self, name: &str, key: &KeyPair, validity: Validity) -> CertificateDer<'static> {
        let mut params = leaf_params(SERVER_ROLE, name, validity);
        params.subject_alt_names = vec![rcgen::SanType::DnsName(SERVER_NAME.try_into().expect("the name is ASCII"))];
        params.extended_key_usages.push(ExtendedKeyUsagePurpose::ServerAuth);
        self.sign(&params, key)
    }

    pub(crate) fn certify_node(
        &self,
        name: &str,
        key: &impl PublicKeyData,
        validity: Validity,
    ) -> CertificateDer<'static> {
        self.sign(&leaf_params(NODE_ROLE, name, validity), key)
    }

    fn sign(&self, params: &CertificateParams, key: &impl PublicKeyData) -> CertificateDer<'static> {
        params.signed_by(key, &Issuer::new(ca_params(), self.key())).expect("a leaf's parameters are valid").into()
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

fn leaf_params(role: &str, name: &str, validity: Validity) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::OrganizationalUnitName, role);
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_before = (validity.issued_at - CLOCK_SKEW).into();
    params.not_after = validity.expires_at.into();
    params.is_ca = IsCa::ExplicitNoCa;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
    params
}
