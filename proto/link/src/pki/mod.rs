//! The link's own CA, apart from the mesh's: its secrets, its certificates and the TLS that checks them.

mod authority;
mod certificate;
mod cluster_key;
mod keyring;
mod node;
mod pin;
mod provider;
mod secrets;
#[cfg(test)]
mod tests;
mod text;
pub(crate) mod tls;

use aws_lc_rs::digest;

pub use certificate::Validity;
pub(crate) use certificate::{Certificate, SERVER_NAME};
pub use cluster_key::{ClusterKey, Phase, RotationError};
pub use keyring::{CERTIFICATE_LIFETIME, Keyring};
pub use node::{CredentialsError, NodeCredentials, NodeKey};
pub use pin::CaPin;
pub use secrets::{AdminToken, JoinSecret, JoinToken, Secrets};
pub use text::SecretError;

fn sha256(bytes: &[u8]) -> [u8; 32] {
    digest::digest(&digest::SHA256, bytes).as_ref().try_into().expect("SHA-256 has 32 bytes")
}

fn generate_key() -> rcgen::KeyPair {
    rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).expect("the system has randomness")
}

/// Reads a key like those of [`generate_key`], from PKCS #8.
fn parse_key(der: &[u8]) -> Option<rcgen::KeyPair> {
    rcgen::KeyPair::from_pkcs8_der_and_sign_algo(&der.into(), &rcgen::PKCS_ECDSA_P256_SHA256).ok()
}
