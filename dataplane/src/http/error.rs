//! Why a request failed, and the status that says so.

use http::{
    StatusCode,
    header::{ALLOW, LOCATION, RETRY_AFTER},
};
use legation_hcl::Faults;
use legation_proto::{Refusal, RefusalCode};

use super::{patience::PATIENCE, reply::Reply};

pub(super) type Result<T> = std::result::Result<T, Error>;

/// Clients match the texts that start with a capital, and `invalid session`.
#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("the path has an empty segment: use {location}")]
    Moved { location: String },
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Undecodable(#[from] Faults),
    #[error("ACL support disabled")]
    AclsOff,
    #[error("{0}")]
    Denied(String),
    #[error("{0}")]
    NotFound(String),
    #[error("this route takes only {allowed}")]
    WrongMethod { allowed: String },
    #[error("the body did not arrive within {PATIENCE:?}")]
    SlowBody,
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    TooLarge(String),
    #[error("the URL is over {0} bytes")]
    UrlTooLong(usize),
    #[error("{0}")]
    Busy(String),
    #[error("this dataplane already has {0} HTTP connections, which is its limit")]
    TooManyConnections(usize),
    #[error("this dataplane already has {0} HTTP/2 requests open, which is its limit")]
    TooManyStreams(usize),
    /// A client's mistake, but Patroni only recovers from it as a 500.
    #[error("{0}")]
    BadSession(String),
    #[error("{0}")]
    UnknownDatacenter(String),
    #[error("{0}")]
    OutOfReach(String),
    #[error("No cluster leader: {0}")]
    Unavailable(String),
    #[error("{0}. The change may or may not have been applied")]
    UnknownOutcome(String),
    #[error("{0}")]
    Internal(String),
    #[error("{0}")]
    Unsupported(String),
}

impl Error {
    pub(super) fn invalid(message: impl Into<String>) -> Self {
        Self::Invalid(message.into())
    }

    /// The error for a request that changes something.
    pub(super) fn of_change(refusal: Refusal) -> Self {
        match refusal.into() {
            error @ (Self::Unavailable(_) | Self::OutOfReach(_)) => Self::UnknownOutcome(error.to_string()),
            error => error,
        }
    }

    pub(super) fn status(&self) -> StatusCode {
        match self {
            Self::Moved { .. } => StatusCode::MOVED_PERMANENTLY,
            Self::Invalid(_) | Self::Undecodable(_) => StatusCode::BAD_REQUEST,
            Self::AclsOff => StatusCode::UNAUTHORIZED,
            Self::Denied(_) => StatusCode::FORBIDDEN,
            Self::NotFound(_) => StatusCode::NOT_FOUND,
            Self::WrongMethod { .. } => StatusCode::METHOD_NOT_ALLOWED,
            Self::SlowBody => StatusCode::REQUEST_TIMEOUT,
            Self::Conflict(_) => StatusCode::CONFLICT,
            Self::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::UrlTooLong(_) => StatusCode::URI_TOO_LONG,
            Self::Busy(_) | Self::TooManyConnections(_) | Self::TooManyStreams(_) => StatusCode::TOO_MANY_REQUESTS,
            Self::BadSession(_)
            | Self::UnknownDatacenter(_)
            | Self::OutOfReach(_)
            | Self::Unavailable(_)
            | Self::UnknownOutcome(_)
            | Self::Internal(_) => StatusCode::INTERNAL_SERVER_ERROR,
            Self::Unsupported(_) => StatusCode::NOT_IMPLEMENTED,
        }
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        let variant: fn(String) -> Self = match refusal.code() {
            RefusalCode::Invalid => Self::Invalid,
            RefusalCode::NotFound => Self::NotFound,
            RefusalCode::Conflict => Self::Conflict,
            RefusalCode::InvalidSession => Self::BadSession,
            RefusalCode::Denied => Self::Denied,
            RefusalCode::TooLarge => Self::TooLarge,
            RefusalCode::Unavailable if refusal.is_for_want_of_a_path() => Self::OutOfReach,
            RefusalCode::Unavailable => Self::Unavailable,
            RefusalCode::Busy => Self::Busy,
            RefusalCode::Unsupported => Self::Unsupported,
            RefusalCode::AclsOff => |_| Self::AclsOff,
        };
        variant(refusal.message)
    }
}

impl From<legation_local::Error> for Error {
    fn from(error: legation_local::Error) -> Self {
        use legation_local::Error::{
            Denied, Invalid, NoAutomaticPorts, NoSidecarPort, NotTtl, Storage, TooMany, UnknownCheck, UnknownService,
        };
        let variant = match error {
            Invalid(_) | NotTtl(_) | NoAutomaticPorts => Self::Invalid,
            Denied(_) => Self::Denied,
            UnknownService(_) | UnknownCheck(_) => Self::NotFound,
            TooMany { .. } | NoSidecarPort(..) => Self::Conflict,
            Storage(_) => Self::Internal,
        };
        variant(error.to_string())
    }
}

impl From<Error> for Reply {
    fn from(error: Error) -> Self {
        let reply = Self::text(error.to_string()).status(error.status());
        match error {
            Error::Moved { location } => reply.text_header(LOCATION, &location),
            Error::WrongMethod { allowed } => reply.text_header(ALLOW, &allowed),
            // No limit is below one a second.
            busy if busy.status() == StatusCode::TOO_MANY_REQUESTS => reply.header(RETRY_AFTER, 1),
            _ => reply,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_unanswered_change_is_in_doubt() {
        let unanswered = || Refusal::unavailable("no quorum");
        assert_eq!(Error::from(unanswered()).to_string(), "No cluster leader: no quorum");
        assert_eq!(
            Error::of_change(unanswered()).to_string(),
            "No cluster leader: no quorum. The change may or may not have been applied"
        );
        let busy = Error::of_change(Refusal::new(RefusalCode::Busy, "too many"));
        assert_eq!((busy.status().as_u16(), busy.to_string().as_str()), (429, "too many"));
    }
}
