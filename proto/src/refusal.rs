//! [`Refusal`] as an error.

use std::fmt;

use tonic::{Code, Status};

use crate::{Outcome, Refusal, RefusalCode};

/// Clients match this.
const NO_PATH: &str = "No path to datacenter";

impl Refusal {
    /// A refusal with a message that names the cause.
    pub fn new(code: RefusalCode, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into(), op_index: 0 }
    }

    /// The request is wrong in itself.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(RefusalCode::Invalid, message)
    }

    /// The caller may not do this.
    pub fn denied(message: impl Into<String>) -> Self {
        Self::new(RefusalCode::Denied, message)
    }

    /// Whether it is for want of a permission or a token.
    pub fn is_denial(&self) -> bool {
        self.code() == RefusalCode::Denied
    }

    /// No server or no quorum answered.
    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(RefusalCode::Unavailable, message)
    }

    /// The datacenter is not one of the federation's.
    pub fn no_path_to(datacenter: &str) -> Self {
        Self::out_of_reach(datacenter, "it is not federated with this one")
    }

    /// No server of a datacenter answers.
    pub fn out_of_reach(datacenter: &str, cause: impl fmt::Display) -> Self {
        Self::unavailable(format!("{NO_PATH} {datacenter:?}: {cause}"))
    }

    /// Whether it is one of those two, and so says nothing of this datacenter's servers.
    pub fn is_for_want_of_a_path(&self) -> bool {
        self.code() == RefusalCode::Unavailable && self.message.starts_with(NO_PATH)
    }

    /// What it means for an order that was sent twice, whose first sending may be the reason for it.
    pub fn after_retry(self) -> Self {
        match self.code() {
            RefusalCode::Conflict | RefusalCode::NotFound => {
                Self::unavailable(format!("a failover came in between, so it may have taken effect. Now {self}"))
            }
            _ => self,
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Refusal {}

impl Outcome {
    /// The outcome if the change took effect, or else its first refusal.
    pub fn accepted(self) -> Result<Self, Refusal> {
        match self.refusals.first() {
            Some(refusal) => Err(refusal.clone()),
            None => Ok(self),
        }
    }
}

impl From<Refusal> for Outcome {
    fn from(refusal: Refusal) -> Self {
        Self { refusals: vec![refusal], ..Self::default() }
    }
}

/// How refusals travel on the calls that are not part of the feed.
const GRPC_CODES: [(RefusalCode, Code); 8] = [
    (RefusalCode::Invalid, Code::InvalidArgument),
    (RefusalCode::NotFound, Code::NotFound),
    (RefusalCode::Conflict, Code::FailedPrecondition),
    (RefusalCode::Denied, Code::PermissionDenied),
    (RefusalCode::TooLarge, Code::OutOfRange),
    (RefusalCode::Busy, Code::ResourceExhausted),
    (RefusalCode::Unsupported, Code::Unimplemented),
    (RefusalCode::AclsOff, Code::Unauthenticated),
];

impl From<Refusal> for Status {
    fn from(refusal: Refusal) -> Self {
        let known = GRPC_CODES.iter().find(|(ours, _)| *ours == refusal.code());
        Self::new(known.map_or(Code::Unavailable, |(_, code)| *code), refusal.message)
    }
}

impl From<Status> for Refusal {
    fn from(status: Status) -> Self {
        let known = GRPC_CODES.iter().find(|(_, code)| *code == status.code());
        Self::new(known.map_or(RefusalCode::Unavailable, |(ours, _)| *ours), status.message())
    }
}
