//! Logging in and out.

use legation_proto::{All, LoginRequest, OidcUrlRequest, Refusal, Resource, call, reply};

use crate::{Uplink, calls::within_limit, error::unexpected_reply};

impl Uplink {
    /// Trades a proof for a token, with its secret. Requests that have the same `attempt` get the same token.
    pub async fn log_in(&self, request: LoginRequest) -> Result<Resource, Refusal> {
        within_limit(&request)?;
        match self.call(|session| session.call(call::Kind::Login(request.into()), self.credential.clone())).await? {
            reply::Kind::Login(reply) => reply.token.ok_or_else(unexpected_reply),
            _ => Err(unexpected_reply()),
        }
    }

    /// Deletes the token that this handle acts as, if a login made it.
    pub async fn log_out(&self) -> Result<(), Refusal> {
        self.call(|session| session.call(call::Kind::Logout(All {}), self.credential.clone())).await.map(drop)
    }

    /// Where a person should go to log in.
    pub async fn oidc_url(&self, request: OidcUrlRequest) -> Result<String, Refusal> {
        within_limit(&request)?;
        match self.call(|session| session.call(call::Kind::OidcUrl(request.into()), self.credential.clone())).await? {
            reply::Kind::OidcUrl(url) => Ok(url),
            _ => Err(unexpected_reply()),
        }
    }
}
