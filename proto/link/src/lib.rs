//! The link: gRPC between Legation's processes, with the certificates and secrets that guard it.
//!
//! A [`Listener`] serves one set of tonic routes on one port number, over QUIC (a stream for each call) and as standard
//! gRPC over TLS. A [`Dialer`] prefers QUIC, and falls back to TCP where UDP is blocked. Both ends prove who they are
//! with certificates from the CA in the [`ClusterKey`]: a server's [`Keyring`] issues its own, and a node [`enrol`]s for
//! its first with a [`Voucher`], and [`renew`]s it over its link. Handlers learn the caller from [`Peer`].

mod channel;
mod dial_error;
mod dialer;
mod enrolment;
mod limits;
mod listener;
mod peer;
mod pki;
mod quic;
mod registrar;
mod renewal;
mod server_name;
mod session;
mod strangers;
mod tcp;
#[cfg(test)]
mod tests;
mod transport;

pub use channel::Channel;
pub use dial_error::DialError;
pub use dialer::Dialer;
pub use enrolment::{EnrolError, Voucher, enrol};
pub use listener::{BindError, Listener};
pub use peer::{Guest, Origin, Peer};
pub use pki::{
    AdminToken, CERTIFICATE_LIFETIME, CaPin, ClusterKey, CredentialsError, JoinSecret, JoinToken, Keyring,
    NodeCredentials, NodeKey, Phase, RotationError, SecretError, Secrets, Validity,
};
pub use registrar::{Admission, Proof, Registrar, enrolment_service};
pub use renewal::{Renewals, renew};
pub use server_name::{DEFAULT_PORT, ServerName};
pub use transport::Transport;

#[allow(unreachable_pub, clippy::all, reason = "generated")]
mod wire {
    tonic::include_proto!("legation.link.v1");
}
