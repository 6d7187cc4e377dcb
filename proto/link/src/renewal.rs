//! How a node's certificate is replaced, with no secret and without leaving its link.
//!
//! A linked node always has one call open, in which it shows the certificate that it holds. The server answers when that
//! is half spent, or its CA is on the way out. So the server sets the time and the pace, and its open calls tell it who
//! holds what.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use tokio::time::sleep;
use tonic::{Request, Response, Status};
use uuid::Uuid;

use crate::limits::{MAX_HEAD_BYTES, RENEWAL_PACE};
use crate::pki::Certificate;
use crate::session::Standing;
use crate::wire::renewal_client::RenewalClient;
use crate::wire::renewal_server::{Renewal, RenewalServer};
use crate::wire::{Issued, RenewRequest};
use crate::{CaPin, Channel, Keyring, NodeCredentials, Peer};

/// Timers do not follow the wall clock, which a suspended machine leaves behind.
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

/// Waits until the server finds it time to replace `held`, and gives what replaces it.
pub async fn renew(channel: Channel, held: &NodeCredentials) -> Result<NodeCredentials, Status> {
    let request = RenewRequest { certificate: held.certificate.clone() };
    let issued = RenewalClient::new(channel).renew(request).await?.into_inner();
    NodeCredentials::issued(held.key(), issued).map_err(|error| Status::internal(error.to_string()))
}

/// A server's end of [`renew`]. Clones share it.
#[derive(Clone, Debug)]
pub struct Renewals {
    keyring: Keyring,
    /// How many open calls show each node with a certificate from each CA.
    holders: Arc<Mutex<HashMap<(Uuid, CaPin), usize>>>,
    turn: Arc<tokio::sync::Mutex<()>>,
}

/// One of those calls.
struct Holding<'a>(&'a Renewals, (Uuid, CaPin));

impl Renewals {
    /// Renewals that are signed with this keyring.
    pub fn new(keyring: &Keyring) -> Self {
        Self { keyring: keyring.clone(), holders: Arc::default(), turn: Arc::default() }
    }

    /// The service, for a server's routes.
    pub fn service(&self) -> RenewalServer<impl Renewal + use<>> {
        RenewalServer::new(self.clone()).max_decoding_message_size(MAX_HEAD_BYTES as usize)
    }

    /// The ids of the nodes on this server that hold a certificate from this CA.
    pub fn holders_of(&self, ca: CaPin) -> Vec<Uuid> {
        self.holders().keys().filter(|(_, issuer)| *issuer == ca).map(|(id, _)| *id).collect()
    }

    async fn until_due(&self, id: Uuid, issuer: CaPin, renew_at: SystemTime) {
        *self.holders().entry((id, issuer)).or_default() += 1;
        let _holding = Holding(self, (id, issuer));
        let half_spent = async {
            while let Ok(left) = renew_at.duration_since(SystemTime::now()) {
                sleep(left.min(LONGEST_SLEEP)).await;
            }
        };
        tokio::select! {
            () = half_spent => {}
            // A server that has yet to switch leaves alone what one that has switched gave out.
            () = self.keyring.until(|key| issuer != key.pin() && issuer != key.newest_pin()) => {}
        }
    }

    fn holders(&self) -> MutexGuard<'_, HashMap<(Uuid, CaPin), usize>> {
        self.holders.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[tonic::async_trait]
impl Renewal for Renewals {
    async fn renew(&self, request: Request<RenewRequest>) -> Result<Response<Issued>, Status> {
        let (name, id) = Peer::require_node(&request)?;
        let (key, issuer, validity) = {
            let held = Certificate::parse(&request.get_ref().certificate);
            let held = held.filter(|held| Some(&held.peer) == request.extensions().get());
            let held = held.ok_or_else(|| Status::permission_denied("a node may renew only its own certificate"))?;
            let key = held.public_key().map_err(|error| Status::invalid_argument(error.to_string()))?;
            (key, self.keyring.key().issuer_of(&held), held.validity())
        };
        let standing = request.extensions().get::<Standing>().cloned();
        // It holds the buffer that it was read into, and every node has one waiting.
        drop(request);
        // Otherwise it is from a CA that this server does not trust, and the link alone speaks for the node.
        if let Some(issuer) = issuer {
            standing.inspect(|standing| standing.rest_on(issuer));
            self.until_due(id, issuer, validity.renew_at(self.keyring.lifetime)).await;
        }
        let _turn = self.turn.lock().await;
        sleep(RENEWAL_PACE).await;
        tracing::debug!(node = name, "renewed a node's certificate");
        Ok(Response::new(self.keyring.certify_node(&name, &key)))
    }
}

impl Drop for Holding<'_> {
    fn drop(&mut self) {
        let mut holders = self.0.holders();
        match holders.get_mut(&self.1) {
            Some(calls @ 2..) => *calls -= 1,
            _ => drop(holders.remove(&self.1)),
        }
    }
}
