//! Reads the link's certificates.
//!
//! A subject is `OU=server` or `OU=node`, and `CN=<name>`.

use std::time::{Duration, SystemTime};

use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1, UnparsedPublicKey};
use uuid::Uuid;
use x509_parser::certificate::X509Certificate;

use super::sha256;
use crate::Peer;

pub(super) const SERVER_ROLE: &str = "server";
pub(super) const NODE_ROLE: &str = "node";

/// How far a clock may be behind the issuer's. A certificate is valid from this long before it was issued.
pub(super) const CLOCK_SKEW: Duration = Duration::from_secs(3600);

/// The name in every server's certificate. Dialers want any server of the cluster, whatever its address.
pub(crate) const SERVER_NAME: &str = "server.legation.internal";

/// A certificate's life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Validity {
    /// When it was signed.
    pub issued_at: SystemTime,
    /// When peers stop accepting it for a new link.
    pub expires_at: SystemTime,
}

impl Validity {
    pub(crate) fn starting(now: SystemTime, lifetime: Duration) -> Self {
        Self { issued_at: now, expires_at: now + lifetime }
    }

    /// From its issue to its expiry.
    pub fn lifetime(&self) -> Duration {
        self.left_at(self.issued_at)
    }

    /// How much of it is left.
    pub fn left_at(&self, now: SystemTime) -> Duration {
        self.expires_at.duration_since(now).unwrap_or_default()
    }

    /// Halfway through its life, or through `longest` if certificates have since been given a shorter one.
    pub(crate) fn renew_at(&self, longest: Duration) -> SystemTime {
        self.issued_at + self.lifetime().min(longest) / 2
    }
}

/// A node's or a server's certificate. Parsing it verifies nothing.
pub(crate) struct Certificate<'a> {
    pub(crate) peer: Peer,
    parsed: X509Certificate<'a>,
}

impl<'a> Certificate<'a> {
    pub(crate) fn parse(der: &'a [u8]) -> Option<Self> {
        let (_, parsed) = x509_parser::parse_x509_certificate(der).ok()?;
        let name = parsed.subject().iter_common_name().next()?.as_str().ok()?.to_owned();
        let peer = match parsed.subject().iter_organizational_unit().next()?.as_str().ok()? {
            SERVER_ROLE => Peer::Server { name },
            NODE_ROLE => Peer::Node { name, id: node_id(parsed.public_key().raw) },
            _ => return None,
        };
        Some(Self { peer, parsed })
    }

    pub(crate) fn validity(&self) -> Validity {
        let validity = self.parsed.validity();
        let [not_before, expires_at]: [SystemTime; 2] =
            [validity.not_before, validity.not_after].map(|at| at.to_datetime().into());
        Validity { issued_at: not_before + CLOCK_SKEW, expires_at }
    }

    pub(crate) fn public_key(&self) -> Result<rcgen::SubjectPublicKeyInfo, rcgen::Error> {
        rcgen::SubjectPublicKeyInfo::from_der(self.parsed.public_key().raw)
    }

    pub(super) fn is_signed_by(&self, key: &rcgen::KeyPair) -> bool {
        let key = UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, key.public_key_raw());
        key.verify(self.parsed.tbs_certificate.as_ref(), &self.parsed.signature_value.data).is_ok()
    }
}

pub(super) fn node_id(subject_public_key_info: &[u8]) -> Uuid {
    let digest = sha256(subject_public_key_info);
    uuid::Builder::from_custom_bytes(std::array::from_fn(|i| digest[i])).into_uuid()
}
