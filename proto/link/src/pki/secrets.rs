//! The three secrets that `server init` writes.

use std::sync::Arc;

use aws_lc_rs::{constant_time, hmac};
use rcgen::{KeyPair, PublicKeyData};
use uuid::Uuid;

use super::text::{Hidden, Kind, SecretError};
use super::{Pin, generate_key, parse_key, sha256};

/// The secrets of a new cluster.
#[derive(Debug)]
pub struct Secrets {
    /// For servers.
    pub cluster_key: ClusterKey,
    /// For dataplanes.
    pub join_token: JoinToken,
    /// For the operator.
    pub admin_token: AdminToken,
}

impl Secrets {
    /// Makes fresh secrets.
    pub fn generate() -> Self {
        let mut secret = [0; 32];
        aws_lc_rs::rand::fill(&mut secret).expect("the system has randomness");
        let admin_token = AdminToken(Hidden(Uuid::new_v4()));
        let cluster_key = ClusterKey {
            ca_key: Hidden(Arc::new(generate_key())),
            join_secret_hash: Hidden(sha256(&secret)),
            admin_token_hash: Hidden(sha256(admin_token.secret().as_bytes())),
        };
        let join_token = JoinToken { pin: cluster_key.pin(), secret: Hidden(secret) };
        Self { cluster_key, join_token, admin_token }
    }
}

/// What makes a process a server: the key of the link's CA, and the hashes of the first join secret and admin token.
#[derive(Clone, Debug)]
pub struct ClusterKey {
    ca_key: Hidden<Arc<KeyPair>>,
    join_secret_hash: Hidden<[u8; 32]>,
    admin_token_hash: Hidden<[u8; 32]>,
}

impl ClusterKey {
    /// Reads the contents of `cluster.key`.
    pub fn parse(text: &str) -> Result<Self, SecretError> {
        let [ca_key, join_secret_hash, admin_token_hash] = Kind::ClusterKey.decode(text)?;
        let malformed = || Kind::ClusterKey.malformed();
        Ok(Self {
            ca_key: Hidden(Arc::new(parse_key(&ca_key).ok_or_else(malformed)?)),
            join_secret_hash: Hidden(join_secret_hash.try_into().map_err(|_| malformed())?),
            admin_token_hash: Hidden(admin_token_hash.try_into().map_err(|_| malformed())?),
        })
    }

    /// The contents of `cluster.key`.
    pub fn to_text(&self) -> String {
        Kind::ClusterKey.encode(&[self.ca_key().serialized_der(), &self.join_secret_hash.0, &self.admin_token_hash.0])
    }

    /// The SHA-256 of the first [`AdminToken::secret`].
    pub fn admin_token_hash(&self) -> [u8; 32] {
        self.admin_token_hash.0
    }

    pub(crate) fn accepts_join_secret(&self, secret: &[u8]) -> bool {
        constant_time::verify_slices_are_equal(&sha256(secret), &self.join_secret_hash.0).is_ok()
    }

    pub(crate) fn pin(&self) -> Pin {
        sha256(&self.ca_key().subject_public_key_info())
    }

    /// A key for one purpose of one server, the same after every restart.
    pub(crate) fn derive(&self, purpose: &str, server_name: &str) -> [u8; 32] {
        let key = hmac::Key::new(hmac::HMAC_SHA256, self.ca_key().serialized_der());
        let tag = hmac::sign(&key, format!("{purpose}\0{server_name}").as_bytes());
        tag.as_ref().try_into().expect("SHA-256 has 32 bytes")
    }

    pub(super) fn ca_key(&self) -> &KeyPair {
        &self.ca_key.0
    }
}

/// What a dataplane needs to enrol: a pin to know the cluster's servers by, and a secret to show them.
#[derive(Clone, Debug)]
pub struct JoinToken {
    pub(crate) pin: Pin,
    secret: Hidden<[u8; 32]>,
}

impl JoinToken {
    /// Reads the contents of `join.token`.
    pub fn parse(text: &str) -> Result<Self, SecretError> {
        let [pin, secret] = Kind::JoinToken.decode(text)?.map(|field| field.try_into());
        let (Ok(pin), Ok(secret)) = (pin, secret) else { return Err(Kind::JoinToken.malformed()) };
        Ok(Self { pin, secret: Hidden(secret) })
    }

    /// The contents of `join.token`.
    pub fn to_text(&self) -> String {
        Kind::JoinToken.encode(&[&self.pin, self.secret()])
    }

    pub(crate) fn secret(&self) -> &[u8] {
        &self.secret.0
    }
}

/// The operator's first ACL token.
#[derive(Clone, Debug)]
pub struct AdminToken(Hidden<Uuid>);

impl AdminToken {
    /// Reads the contents of `admin.token`.
    pub fn parse(text: &str) -> Result<Self, SecretError> {
        let id = Uuid::try_parse(Kind::AdminToken.line(text)?).map_err(|_| Kind::AdminToken.malformed())?;
        Ok(Self(Hidden(id)))
    }

    /// The contents of `admin.token`.
    pub fn to_text(&self) -> String {
        self.secret() + "\n"
    }

    /// The token as a request carries it: a UUID in lower case.
    pub fn secret(&self) -> String {
        self.0.0.to_string()
    }
}
