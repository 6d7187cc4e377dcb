//! Why a command failed, and what to do about it.

use std::{fmt::Display, io, time::Duration};

use http::StatusCode;
use legation_hcl::{Faults, format_duration};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    /// The flags, variables or data cannot be used.
    #[error("{0}")]
    Invalid(String),
    #[error("nothing was changed, because of these faults:\n{0}")]
    Faults(#[from] Faults),
    #[error("{what}: {cause}")]
    Io { what: String, cause: io::Error },
    #[error(
        "cannot connect to {address}: {cause}\n\
         Start a dataplane there, or name another with --http-addr or CONSUL_HTTP_ADDR."
    )]
    Unreachable { address: String, cause: io::Error },
    #[error(
        "TLS with {address} failed: {cause}\n\
         Check that it serves HTTPS, and check --ca-file, --tls-server-name and --client-cert."
    )]
    Tls { address: String, cause: io::Error },
    #[error(
        "the request to {address} broke off: {cause}\n\
         Check that the dataplane is running, and whether it needs https:// or --client-cert."
    )]
    Broken { address: String, cause: String },
    #[error("{0}\nCheck that --grpc-addr or CONSUL_GRPC_ADDR names the gRPC port of a running dataplane.")]
    NoGrpc(String),
    #[error("{address} has not answered in {}; a change may still be applied", format_duration(*waited))]
    Silent { address: String, waited: Duration },
    #[error("{status}: {message}{}", advice(*status))]
    Status { status: StatusCode, message: String },
    #[error("the answer is not what this route gives ({0}): check that the address is a dataplane's HTTP API")]
    Answer(#[from] serde_json::Error),
    /// The cluster's state does not allow it.
    #[error("{0}")]
    Refused(String),
    #[error("stopped after {done} of {total} {things}: {cause}")]
    Partial { done: usize, total: usize, things: &'static str, cause: Box<Self> },
    /// Something is wrong with the Consul that is imported from, and not with the dataplane.
    #[error("cannot read from Consul: {0}")]
    Source(String),
    #[error("{0}\nWhat was copied until then stays, and the import can be run again.")]
    Unfinished(Box<Self>),
    #[error("stopped by a signal")]
    Interrupted,
}

impl Error {
    pub(crate) fn io(what: impl Display) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { what: what.to_string(), cause }
    }

    /// Says how much of a command's work was done before this.
    pub(crate) fn after(self, done: usize, total: usize, things: &'static str) -> Self {
        if done == 0 { self } else { Self::Partial { done, total, things, cause: self.into() } }
    }
}

fn advice(status: StatusCode) -> &'static str {
    match status {
        StatusCode::FORBIDDEN => "\nGive a token that allows this, with --token-file or CONSUL_HTTP_TOKEN.",
        StatusCode::TOO_MANY_REQUESTS => "\nThe dataplane is busy: try again shortly.",
        _ => "",
    }
}
