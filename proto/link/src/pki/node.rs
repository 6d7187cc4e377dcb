//! A dataplane's key, and the certificate that enrolment adds to it.

use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use rcgen::{CertificateParams, KeyPair, PublicKeyData};
use rustls::sign::SingleCertAndKey;
use uuid::Uuid;

use super::certificate::node_id;
use super::provider::certified;
use super::text::Hidden;
use super::{CaPin, Certificate, Validity, generate_key, parse_key};
use crate::Peer;
use crate::wire::{Issued, StoredCredentials};

/// How many of its cluster's earlier keys a node remembers.
const RETIRED_PINS: usize = 64;

/// Why bytes are not a node's key or credentials.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum CredentialsError {
    /// The key cannot be read.
    #[error("the node's key is damaged")]
    Key,
    /// The certificate cannot be read, or is not a node's certificate for this key.
    #[error("the node's certificate is damaged, or is not for the node's key")]
    Certificate,
}

/// The private key that a node is known by. It never leaves the node.
#[derive(Clone, Debug)]
pub struct NodeKey(Hidden<Arc<KeyPair>>);

impl NodeKey {
    /// Makes the key of a new node.
    pub fn generate() -> Self {
        Self(Hidden(Arc::new(generate_key())))
    }

    /// Reads what [`Self::to_bytes`] wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, CredentialsError> {
        parse_key(bytes).map(|key| Self(Hidden(Arc::new(key)))).ok_or(CredentialsError::Key)
    }

    /// The key in PKCS #8, to be kept secret.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.pair().serialize_der()
    }

    /// The node's id. It is derived from the public key, so it is known before enrolling and cannot be claimed.
    pub fn node_id(&self) -> Uuid {
        node_id(&self.pair().subject_public_key_info())
    }

    pub(crate) fn signing_request(&self) -> Bytes {
        let request = CertificateParams::default().serialize_request(self.pair());
        Bytes::copy_from_slice(request.expect("the default parameters are valid").der())
    }

    fn pair(&self) -> &KeyPair {
        &self.0.0
    }
}

/// All that an enrolled node needs to dial its cluster's servers.
#[derive(Clone, Debug)]
pub struct NodeCredentials {
    key: NodeKey,
    pub(crate) certificate: Bytes,
    pin: CaPin,
    retired: Vec<CaPin>,
    name: String,
    validity: Validity,
}

impl NodeCredentials {
    pub(crate) fn new(key: NodeKey, certificate: Bytes, pin: &[u8]) -> Result<Self, CredentialsError> {
        match (Certificate::parse(&certificate).map(|it| (it.validity(), it.peer)), CaPin::from_bytes(pin)) {
            (Some((validity, Peer::Node { name, id })), Some(pin)) if id == key.node_id() => {
                Ok(Self { key, certificate, pin, retired: Vec::new(), name, validity })
            }
            _ => Err(CredentialsError::Certificate),
        }
    }

    /// Reads what [`Self::to_bytes`] wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, CredentialsError> {
        let stored = StoredCredentials::decode(bytes).map_err(|_| CredentialsError::Certificate)?;
        let retired: Option<_> = stored.retired_pins.iter().map(|pin| CaPin::from_bytes(pin)).collect();
        let credentials = Self::new(NodeKey::from_bytes(&stored.key)?, stored.certificate, &stored.ca_pin)?;
        Ok(Self { retired: retired.ok_or(CredentialsError::Certificate)?, ..credentials })
    }

    pub(crate) fn issued(key: &NodeKey, issued: Issued) -> Result<Self, CredentialsError> {
        let retired = Vec::from_iter(CaPin::from_bytes(&issued.retired_pin));
        Ok(Self { retired, ..Self::new(key.clone(), issued.certificate, &issued.ca_pin)? })
    }

    /// The key, the certificate and the pins, to be kept secret.
    pub fn to_bytes(&self) -> Vec<u8> {
        let stored = StoredCredentials {
            key: self.key.to_bytes().into(),
            certificate: self.certificate.clone(),
            ca_pin: self.pin.to_bytes(),
            retired_pins: self.retired.iter().map(|pin| pin.to_bytes()).collect(),
        };
        stored.encode_to_vec()
    }

    /// These credentials, with what those that they replace knew of the cluster's earlier keys.
    #[must_use]
    pub fn succeeding(mut self, earlier: &Self) -> Self {
        let mut retired = Vec::from_iter(earlier.retired.iter().copied().filter(|&pin| !self.has_retired(pin)));
        retired.append(&mut self.retired);
        Self { retired: retired.split_off(retired.len().saturating_sub(RETIRED_PINS)), ..self }
    }

    /// Whether the node's cluster has said that it replaced this key.
    pub fn has_retired(&self, pin: CaPin) -> bool {
        self.retired.contains(&pin)
    }

    /// The key that was enrolled.
    pub fn key(&self) -> &NodeKey {
        &self.key
    }

    /// The name that the node enrolled under.
    pub fn node_name(&self) -> &str {
        &self.name
    }

    /// The certificate's life.
    pub fn validity(&self) -> Validity {
        self.validity
    }

    /// The CA that signed the certificate, which is the only one that the node trusts.
    pub fn pin(&self) -> CaPin {
        self.pin
    }

    pub(crate) fn identity(&self) -> Arc<SingleCertAndKey> {
        Arc::new(certified(vec![self.certificate.to_vec().into()], self.key.pair()).into())
    }
}
