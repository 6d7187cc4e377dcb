//! A CA's certificates, and whether a proxy would accept the leaves that come from them.

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use legation_proto::{CaRoot, Refusal};
use pem::{EncodeConfig, LineEnding, Pem};
use rcgen::{KeyPair, PublicKeyData};
use x509_parser::prelude::{GeneralName, GeneralSubtree, NameConstraints, ParsedExtension, X509Certificate, X509Error};

use super::{colon_hex, key::KeyKind};
use crate::lifetime::Lifetime;

pub(super) const ROOT_NAME: &str = "Legation CA Root";
const LABEL: &str = "CERTIFICATE";
/// Every leaf carries the chain into every handshake.
const MAX_CERTIFICATES: usize = 5;
const MAX_BYTES: usize = 16 * 1024;

/// In DER: the *signer*, which signs leaves, then each one's issuer. The last, which may be the signer, is the *root*.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Chain(Vec<Vec<u8>>);

impl Chain {
    pub(super) fn of_root(der: Vec<u8>) -> Self {
        Self(vec![der])
    }

    pub(super) fn read(text: &str) -> Result<Self, Refusal> {
        let blocks = pem::parse_many(text).unwrap_or_default();
        let bytes: usize = blocks.iter().map(|block| block.contents().len()).sum();
        let fault = if blocks.is_empty() || blocks.len() != text.matches("-----BEGIN ").count() {
            "is not PEM, or is cut short".into()
        } else if blocks.iter().any(|block| block.tag() != LABEL) {
            "must hold only certificates: a key belongs in PrivateKey".into()
        } else if blocks.len() > MAX_CERTIFICATES || bytes > MAX_BYTES {
            format!("has over {MAX_CERTIFICATES} certificates, or over {MAX_BYTES} bytes of them")
        } else {
            return Ok(Self(blocks.into_iter().map(Pem::into_contents).collect()));
        };
        Err(Refusal::invalid(format!("RootCert {fault}")))
    }

    /// A secondary datacenter's intermediate, and the primary's chain after it.
    pub(super) fn delegated(text: &str) -> Result<Self, Refusal> {
        let blocks = pem::parse_many(text).ok().filter(|blocks| blocks.len() > 1);
        let blocks = blocks.ok_or_else(|| Refusal::invalid("the primary datacenter's certificates cannot be read"))?;
        Ok(Self(blocks.into_iter().map(Pem::into_contents).collect()))
    }

    /// Whether its path lengths allow one more intermediate under the signer.
    pub(super) fn may_delegate(&self) -> Result<bool, Refusal> {
        Ok(self.certificates()?.iter().enumerate().all(|(below, certificate)| has_room(certificate, below + 1)))
    }

    /// Whether the signer is past half its life, and its issuers would outlast it.
    pub(super) fn is_due(&self, now: i64) -> Result<bool, Refusal> {
        let signer = self.signer()?;
        let (start, end) = (signer.validity().not_before.timestamp(), signer.validity().not_after.timestamp());
        Ok(now > start.midpoint(end) && end < Self(self.0[1..].into()).end_unix()?)
    }

    pub(super) fn pem(&self) -> String {
        self.0.iter().map(|der| to_pem(der)).collect()
    }

    /// All but the root.
    pub(super) fn intermediate_pems(&self) -> Vec<String> {
        self.0[..self.0.len() - 1].iter().map(|der| to_pem(der)).collect()
    }

    pub(super) fn intermediate_lifetimes(&self) -> Result<Vec<Lifetime>, Refusal> {
        let lifetime = |certificate: &X509Certificate| Lifetime {
            what: format!("the mesh's intermediate {:?}", certificate.subject().to_string()),
            start_unix: certificate.validity().not_before.timestamp(),
            end_unix: certificate.validity().not_after.timestamp(),
        };
        Ok(self.certificates()?.iter().rev().skip(1).map(lifetime).collect())
    }

    pub(super) fn signer(&self) -> Result<X509Certificate<'_>, Refusal> {
        self.certificate(0)
    }

    pub(super) fn root(&self) -> Result<X509Certificate<'_>, Refusal> {
        self.certificate(self.0.len() - 1)
    }

    /// When the first of them expires.
    pub(super) fn end_unix(&self) -> Result<i64, Refusal> {
        let ends = self.certificates()?.into_iter().map(|certificate| certificate.validity().not_after.timestamp());
        Ok(ends.min().unwrap_or_default())
    }

    /// Whether whoever trusts one's root accepts the other's leaves as they are.
    pub(super) fn shares_root_with(&self, other: &Self) -> Result<bool, Refusal> {
        let (ours, theirs) = (self.root()?, other.root()?);
        Ok(ours.subject().as_raw() == theirs.subject().as_raw()
            && ours.public_key().raw == theirs.public_key().raw
            && key_id(&ours) == key_id(&theirs))
    }

    pub(super) fn is_for(&self, key: &KeyPair) -> Result<bool, Refusal> {
        Ok(*self.signer()?.public_key().subject_public_key.data == *key.der_bytes())
    }

    /// As dataplanes see it, before any cross-signing.
    pub(super) fn describe(&self, kind: KeyKind) -> Result<CaRoot, Refusal> {
        let root = self.root()?;
        Ok(CaRoot {
            id: colon_hex(digest(&SHA1_FOR_LEGACY_USE_ONLY, &self.0.concat()).as_ref()),
            name: ROOT_NAME.into(),
            serial_number: root.raw_serial().iter().fold(0, |low_bits, byte| low_bits << 8 | u64::from(*byte)),
            signing_key_id: colon_hex(key_id(&self.signer()?).unwrap_or_default()),
            not_before_unix: root.validity().not_before.timestamp(),
            not_after_unix: root.validity().not_after.timestamp(),
            certificate_pem: to_pem(root.as_raw()),
            intermediate_pems: self.intermediate_pems(),
            key_type: kind.name().into(),
            key_bits: kind.bits(),
            ..CaRoot::default()
        })
    }

    /// Refuses a chain whose leaves would not verify.
    pub(super) fn check(&self, trust_domain: &str, now: i64) -> Result<(), Refusal> {
        let certificates = self.certificates()?;
        for (below, certificate) in certificates.iter().enumerate() {
            let fault = fault_in_validity(certificate, now)
                .or_else(|| fault_in_uses(certificate, below))
                .or_else(|| fault_in_names(certificate, trust_domain))
                .or_else(|| fault_in_signature(certificate, certificates.get(below + 1)?));
            if let Some(fault) = fault {
                let (place, subject) = (below + 1, certificate.subject().to_string());
                return Err(Refusal::invalid(format!("RootCert's certificate {place}, {subject:?}, {fault}")));
            }
        }
        Ok(())
    }

    /// Whether its constraints let the signer vouch for the root of `other`, and for all that is under that.
    pub(super) fn may_cross_sign(&self, other: &Self) -> Result<bool, Refusal> {
        let allows = |(below, certificate): (usize, &X509Certificate)| {
            let mut permitted = name_constraints(certificate).into_iter().flat_map(|names| &names.permitted_subtrees);
            has_room(certificate, below + other.0.len())
                && !permitted.any(|trees| trees.iter().any(|tree| matches!(tree.base, GeneralName::DirectoryName(_))))
        };
        Ok(self.certificates()?.iter().enumerate().all(allows))
    }

    fn certificates(&self) -> Result<Vec<X509Certificate<'_>>, Refusal> {
        (0..self.0.len()).map(|index| self.certificate(index)).collect()
    }

    fn certificate(&self, index: usize) -> Result<X509Certificate<'_>, Refusal> {
        match x509_parser::parse_x509_certificate(&self.0[index]) {
            Ok(([], certificate)) => Ok(certificate),
            _ => Err(Refusal::invalid(format!("RootCert's certificate {} is damaged", index + 1))),
        }
    }
}

pub(super) fn to_pem(der: &[u8]) -> String {
    pem::encode_config(&Pem::new(LABEL, der), EncodeConfig::new().set_line_ending(LineEnding::LF))
}

pub(super) fn key_id<'a>(certificate: &'a X509Certificate) -> Option<&'a [u8]> {
    certificate.iter_extensions().find_map(|extension| match extension.parsed_extension() {
        ParsedExtension::SubjectKeyIdentifier(id) => Some(id.0),
        _ => None,
    })
}

fn fault_in_validity(certificate: &X509Certificate, now: i64) -> Option<String> {
    let validity = certificate.validity();
    if now < validity.not_before.timestamp() {
        return Some(format!("is not valid until {}", validity.not_before));
    }
    (now >= validity.not_after.timestamp()).then(|| format!("expired on {}", validity.not_after))
}

/// `below` is the number of intermediates between it and a leaf.
fn fault_in_uses(certificate: &X509Certificate, below: usize) -> Option<String> {
    if !certificate.is_ca() {
        return Some("is not a CA's: it needs the basic constraint CA:TRUE".into());
    }
    if !has_room(certificate, below) {
        return Some(format!("has a path length that does not allow {below} intermediates under it"));
    }
    if key_id(certificate).is_none() {
        return Some("has no subject key identifier".into());
    }
    certificate.iter_extensions().find_map(|extension| match extension.parsed_extension() {
        ParsedExtension::KeyUsage(usage) if !usage.key_cert_sign() => {
            Some("may not sign certificates: its key usage lacks keyCertSign".into())
        }
        ParsedExtension::ExtendedKeyUsage(usage) if !(usage.server_auth && usage.client_auth) => {
            Some("has an extended key usage that lacks serverAuth or clientAuth".into())
        }
        ParsedExtension::UnsupportedExtension { .. } | ParsedExtension::ParseError { .. } if extension.critical => {
            Some(format!("has the critical extension {}, which proxies would refuse", extension.oid))
        }
        _ => None,
    })
}

fn has_room(certificate: &X509Certificate, intermediates: usize) -> bool {
    let limit = certificate.basic_constraints().ok().flatten().and_then(|basic| basic.value.path_len_constraint);
    limit.is_none_or(|limit| intermediates <= limit as usize)
}

/// A leaf's only name is a URI in the trust domain, so constraints on other kinds of name do not bear on it.
fn fault_in_names(certificate: &X509Certificate, trust_domain: &str) -> Option<String> {
    let matches = |trees: &Option<Vec<GeneralSubtree>>| -> Vec<bool> {
        let matches = trees.iter().flatten().filter_map(|tree| match tree.base {
            GeneralName::URI(suffix) if suffix.starts_with('.') => Some(trust_domain.ends_with(&suffix.to_lowercase())),
            GeneralName::URI(host) => Some(trust_domain.eq_ignore_ascii_case(host)),
            _ => None,
        });
        matches.collect()
    };
    let constraints = name_constraints(certificate)?;
    let (permitted, excluded) = (matches(&constraints.permitted_subtrees), matches(&constraints.excluded_subtrees));
    let allowed = (permitted.is_empty() || permitted.contains(&true)) && !excluded.contains(&true);
    (!allowed).then(|| format!("has name constraints that rule out URIs in the trust domain {trust_domain}"))
}

fn name_constraints<'a>(certificate: &'a X509Certificate) -> Option<&'a NameConstraints<'a>> {
    Some(certificate.name_constraints().ok()??.value)
}

fn fault_in_signature(certificate: &X509Certificate, issuer: &X509Certificate) -> Option<String> {
    let is_named = certificate.issuer().to_string() == issuer.subject().to_string();
    match certificate.verify_signature(Some(issuer.public_key())) {
        Ok(()) if is_named => None,
        Err(X509Error::SignatureUnsupportedAlgorithm) if is_named => {
            Some("has a signature that cannot be checked: use RSA, or P-256 or P-384 with SHA-256 or SHA-384".into())
        }
        _ => Some("was not issued by the next one: list the signing certificate first, and the root last".into()),
    }
}
