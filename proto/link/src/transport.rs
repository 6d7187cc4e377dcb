//! The two kinds of connection, and how the failure of either is reported.

use std::fmt;

use tonic::Status;

/// What carries a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    /// QUIC, with a stream for each call.
    Quic,
    /// HTTP/2 over TLS over TCP.
    Tcp,
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Quic => "quic",
            Self::Tcp => "tcp",
        })
    }
}

/// The status of a call whose transport failed under it.
pub(crate) fn broken(error: impl std::error::Error) -> Status {
    match error.source() {
        Some(cause) => Status::unavailable(format!("the link broke: {error}: {cause}")),
        None => Status::unavailable(format!("the link broke: {error}")),
    }
}
