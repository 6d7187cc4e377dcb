//! Why a dial failed, told the same way for both transports.

use std::io;
use std::net::SocketAddr;

use quinn::{ConnectionError, TransportErrorCode};
use rustls::{AlertDescription, CertificateError};

/// The alerts with which a server turns a certificate down.
const REJECTIONS: [AlertDescription; 6] = [
    AlertDescription::BadCertificate,
    AlertDescription::CertificateExpired,
    AlertDescription::CertificateUnknown,
    AlertDescription::DecryptError,
    AlertDescription::UnknownCA,
    AlertDescription::UnsupportedCertificate,
];

/// Why there is no connection to a server.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DialError {
    /// No server answered. Trying again may work.
    #[error("cannot reach the server at {address}: {cause}")]
    Unreachable {
        /// The address that was dialled.
        address: SocketAddr,
        /// What each transport ran into.
        cause: String,
    },
    /// The server has more handshakes waiting than it can finish in time. Trying again later will work.
    #[error("the server at {address} is stopping, or busy with other new links")]
    Crowded {
        /// The address that was dialled.
        address: SocketAddr,
    },
    /// A server answered with a certificate from another CA.
    #[error("the server at {address} belongs to another cluster, or the cluster key has been replaced")]
    OtherCluster {
        /// The address that was dialled.
        address: SocketAddr,
    },
    /// A server of this cluster turned our certificate down, so a node should enrol again.
    #[error("the server at {address} rejected our certificate; it has expired, or one of the two clocks is wrong")]
    Rejected {
        /// The address that was dialled.
        address: SocketAddr,
    },
}

/// Why one transport failed.
#[derive(Debug)]
pub(crate) enum Failure {
    Unreachable(String),
    Crowded,
    OtherCluster,
    Rejected,
}

impl Failure {
    pub(crate) fn at(self, address: SocketAddr) -> DialError {
        match self {
            Self::Unreachable(cause) => DialError::Unreachable { address, cause },
            Self::Crowded => DialError::Crowded { address },
            Self::OtherCluster => DialError::OtherCluster { address },
            Self::Rejected => DialError::Rejected { address },
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer)) => Self::OtherCluster,
            Some(rustls::Error::AlertReceived(alert)) if REJECTIONS.contains(alert) => Self::Rejected,
            _ => Self::Unreachable(error.to_string()),
        }
    }
}

impl From<ConnectionError> for Failure {
    fn from(error: ConnectionError) -> Self {
        let code = |alert: AlertDescription| TransportErrorCode::crypto(alert.into());
        match error {
            ConnectionError::TransportError(ours) if ours.code == code(AlertDescription::UnknownCA) => {
                Self::OtherCluster
            }
            ConnectionError::ConnectionClosed(theirs)
                if theirs.error_code == TransportErrorCode::CONNECTION_REFUSED =>
            {
                Self::Crowded
            }
            ConnectionError::ConnectionClosed(theirs) if REJECTIONS.map(code).contains(&theirs.error_code) => {
                Self::Rejected
            }
            _ => Self::Unreachable(error.to_string()),
        }
    }
}
