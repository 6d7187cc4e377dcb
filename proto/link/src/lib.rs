//! The link: gRPC between Legation's processes, with the certificates and secrets that guard it.
//!
//! A [`Listener`] serves one set of tonic routes on one port number, over QUIC (a stream for each call) and as standard
//! gRPC over TLS. A [`Dialer`] prefers QUIC, and falls back to TCP where UDP is blocked. Both ends prove who they are
//! with certificates from the CA in the [`ClusterKey`]: servers issue their own, and nodes [`enrol`] for theirs with a
//! [`JoinToken`]. Handlers learn the caller from [`Peer`].

mod channel;
mod dial_error;
mod dialer;
mod enrolment;
mod limits;
mod listener;
mod peer;
mod pki;
mod quic;
mod server_name;
mod strangers;
mod tcp;
#[cfg(test)]
mod tests;

pub use channel::{Channel, Transport};
pub use dial_error::DialError;
pub use dialer::Dialer;
pub use enrolment::{Admission, EnrolError, enrol, enrolment_service};
pub use listener::{BindError, Listener};
pub use peer::{Origin, Peer};
pub use pki::{AdminToken, ClusterKey, CredentialsError, JoinToken, NodeCredentials, NodeKey, SecretError, Secrets};
pub use server_name::{DEFAULT_PORT, ServerName};

#[allow(unreachable_pub, clippy::all, reason = "generated")]
mod wire {
    tonic::include_proto!("legation.link.v1");
}
