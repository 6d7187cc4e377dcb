//! One accepted connection: who is on it, how long it may stay, and what it may call.

use std::{
    io,
    sync::{Arc, Mutex, PoisonError},
};

use http::{Request, Response};
use rustls::pki_types::CertificateDer;
use tonic::{Status, body::Body, service::Routes};
use tower::ServiceExt;

use crate::{
    CaPin, Guest, Keyring, Origin, Peer, limits::ANONYMOUS_STAY, pki::Certificate, strangers::Place,
    wire::enrolment_server::SERVICE_NAME as ENROLMENT,
};

/// What every connection is served with.
#[derive(Clone)]
pub(crate) struct Host {
    pub(crate) routes: Routes,
    pub(crate) keyring: Keyring,
    pub(crate) for_guests: Option<&'static str>,
}

impl Host {
    /// The session of a peer whose chain TLS has verified. It has none if its CA was dropped a moment ago.
    pub(crate) fn admit(self, chain: &[CertificateDer<'_>], origin: Origin) -> io::Result<Session> {
        let Some(certificate) = chain.first().and_then(|leaf| Certificate::parse(leaf)) else {
            return Ok(Session {
                host: self,
                peer: Peer::Anonymous,
                standing: None,
                guest: Some(Guest::default()),
                origin,
            });
        };
        let issuer = self.keyring.key().issuer_of(&certificate).ok_or(io::ErrorKind::PermissionDenied)?;
        Ok(Session { host: self, peer: certificate.peer, standing: Some(Standing::new(issuer)), guest: None, origin })
    }
}

/// One accepted connection, whichever transport carries it.
#[derive(Clone)]
pub(crate) struct Session {
    host: Host,
    pub(crate) peer: Peer,
    standing: Option<Standing>,
    guest: Option<Guest>,
    origin: Origin,
}

impl Session {
    /// Runs `connection`. A peer with a certificate gives up its place among the strangers, and stays for as long as
    /// its CA is trusted. One without keeps the place, and is soon sent away, unless a handler welcomes it.
    pub(crate) async fn host(&self, place: Place, connection: impl Future) {
        tracing::debug!(peer = ?self.peer, address = %self.origin.address, transport = %self.origin.transport, "link opened");
        let Some(standing) = &self.standing else {
            let Guest { welcomed, dismissed } = self.guest.clone().unwrap_or_default();
            let stay = async {
                if tokio::time::timeout(ANONYMOUS_STAY, welcomed.cancelled()).await.is_ok() {
                    drop(place);
                    dismissed.cancelled().await;
                }
            };
            return tokio::select! {
                _ = connection => {}
                () = stay => {}
            };
        };
        drop(place);
        tokio::select! {
            _ = connection => {}
            () = self.host.keyring.until(|key| !key.trusts(standing.issuer())) => {
                tracing::info!(peer = ?self.peer, "ending a link that rests on a cluster key which was dropped");
            }
        }
    }

    pub(crate) async fn answer(self, mut request: Request<Body>) -> Response<Body> {
        // Refused here, before a handler's decoder would buffer megabytes for a stranger.
        let service = request.uri().path().split('/').nth(1).unwrap_or_default();
        if self.peer == Peer::Anonymous && service != ENROLMENT && Some(service) != self.host.for_guests {
            return Status::unauthenticated("this call needs a certificate; enrol first").into_http();
        }
        request.extensions_mut().insert(self.peer);
        request.extensions_mut().insert(self.origin);
        if let Some(standing) = self.standing {
            request.extensions_mut().insert(standing);
        }
        if let Some(guest) = self.guest {
            request.extensions_mut().insert(guest);
        }
        let Ok(response) = self.host.routes.oneshot(request).await;
        response
    }
}

/// The CA that a link rests on: that of the newest certificate which its peer has shown for its name and key.
#[derive(Clone, Debug)]
pub(crate) struct Standing(Arc<Mutex<CaPin>>);

impl Standing {
    pub(crate) fn new(issuer: CaPin) -> Self {
        Self(Arc::new(Mutex::new(issuer)))
    }

    pub(crate) fn issuer(&self) -> CaPin {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn rest_on(&self, issuer: CaPin) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = issuer;
    }
}
