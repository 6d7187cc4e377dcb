//! Showing messages without their secrets: a token, and the CA's key, which a backup holds too.

use std::fmt;

use crate::{
    Authority, CaChange, Credential, Initialize, PeerProof, PeeringReply, PeeringRequest, PeeringToken, Replicate,
    RestoreChunk, credential, peering_request,
};

/// Gives messages that hold a secret a `Debug` which shows only their names.
#[macro_export]
macro_rules! opaque {
    ($($message:ty),*) => {$(
        impl std::fmt::Debug for $message {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($message)).finish_non_exhaustive()
            }
        }
    )*};
}

opaque!(PeerProof, PeeringReply, PeeringRequest, peering_request::Kind, PeeringToken, Replicate);

impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Credential").field(&self.kind).finish()
    }
}

impl fmt::Debug for credential::Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Token(_) => "Token",
            Self::Node(_) => "Node",
            Self::PreparedQuery(_) => "PreparedQuery",
        })
    }
}

impl fmt::Debug for Initialize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Initialize").field("epoch", &self.epoch).field("roots", &self.roots).finish_non_exhaustive()
    }
}

impl fmt::Debug for Authority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Authority").field("roots", &self.roots).finish_non_exhaustive()
    }
}

impl fmt::Debug for CaChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CaChange").field("id", &self.id).field("cas", &self.cas).finish_non_exhaustive()
    }
}

impl fmt::Debug for RestoreChunk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { restore, offset, .. } = self;
        f.debug_struct("RestoreChunk").field("restore", restore).field("offset", offset).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_not_shown() {
        let initialize = Initialize { root_key: "secret".into(), ..Initialize::default() };
        let authority = Authority { key: "secret".into(), ..Authority::default() };
        let change = CaChange { private_key_pem: "secret".into(), ..CaChange::default() };
        assert!(!format!("{authority:?} {change:?}").contains("secret"));
        let chunk = RestoreChunk { data: "secret".into(), ..RestoreChunk::default() };
        assert!(!format!("{initialize:?} {chunk:?} {:?}", Credential::token("secret")).contains("secret"));
    }
}
