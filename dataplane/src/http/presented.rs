//! A request's token, followed for as long as the request lasts.

use std::future::pending;

use legation_proto::{Refusal, acl::Authorizer};
use legation_uplink::{Slot, Tokens, Uplink};

pub(super) type Verdict<T = ()> = std::result::Result<T, Refusal>;

/// A request's token for as long as the request lasts, in which time the default one may be replaced.
pub(super) struct Presented {
    pub(super) uplink: Uplink,
    /// Present if the default token stands in.
    pub(super) tokens: Option<Tokens>,
}

impl Presented {
    /// Waits until the default token stands in and is another one, and gives its handle.
    pub(super) async fn swapped(&self) -> Uplink {
        match &self.tokens {
            Some(tokens) => {
                let swapped = tokens.swapped(Slot::Default, &self.uplink.in_datacenter("")).await;
                swapped.in_datacenter(&self.uplink.credential().datacenter)
            }
            None => pending().await,
        }
    }

    /// Waits until it no longer passes `question`.
    pub(super) async fn refused(mut self, question: impl Fn(&Authorizer) -> Verdict) -> Refusal {
        loop {
            self.uplink = tokio::select! {
                biased;
                swapped = self.swapped() => swapped,
                refusal = self.uplink.permit().lost(&question) => return refusal,
            };
        }
    }
}
