//! A dataplane's key, and the certificate that enrolment adds to it.

use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use prost::Message;
use rcgen::{CertificateParams, KeyPair, PublicKeyData};
use uuid::Uuid;

use super::authority::{NODE_LIFETIME, describe, node_id};
use super::text::Hidden;
use super::tls::Identity;
use super::{JoinToken, Pin, generate_key, parse_key};
use crate::Peer;
use crate::wire::StoredCredentials;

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
    certificate: Bytes,
    pub(crate) pin: Pin,
    name: String,
    expires_at: SystemTime,
}

impl NodeCredentials {
    pub(crate) fn new(key: NodeKey, certificate: Bytes, pin: &[u8]) -> Result<Self, CredentialsError> {
        match (describe(&certificate), pin.try_into()) {
            (Some((Peer::Node { name, id }, expires_at)), Ok(pin)) if id == key.node_id() => {
                Ok(Self { key, certificate, pin, name, expires_at })
            }
            _ => Err(CredentialsError::Certificate),
        }
    }

    /// Reads what [`Self::to_bytes`] wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, CredentialsError> {
        let stored = StoredCredentials::decode(bytes).map_err(|_| CredentialsError::Certificate)?;
        Self::new(NodeKey::from_bytes(&stored.key)?, stored.certificate, &stored.ca_pin)
    }

    /// The key, the certificate and the CA's pin, to be kept secret.
    pub fn to_bytes(&self) -> Vec<u8> {
        let (key, ca_pin) = (self.key.to_bytes().into(), self.pin.to_vec().into());
        StoredCredentials { key, certificate: self.certificate.clone(), ca_pin }.encode_to_vec()
    }

    /// The key that was enrolled.
    pub fn key(&self) -> &NodeKey {
        &self.key
    }

    /// The name that the node enrolled under.
    pub fn node_name(&self) -> &str {
        &self.name
    }

    /// When servers stop accepting the certificate, a year after it was issued.
    pub fn expires_at(&self) -> SystemTime {
        self.expires_at
    }

    /// Whether half of the certificate's life has passed, so that it is time to enrol again.
    pub fn is_due_for_renewal(&self, now: SystemTime) -> bool {
        now + NODE_LIFETIME / 2 >= self.expires_at
    }

    /// Whether these credentials and `token` are of the same cluster.
    pub fn belongs_to(&self, token: &JoinToken) -> bool {
        self.pin == token.pin
    }

    pub(crate) fn identity(&self) -> Identity {
        Identity::new(vec![self.certificate.to_vec().into()], self.key.pair())
    }
}
