//! A running server's cluster key and its own certificate, both of which change under its open sockets.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rcgen::PublicKeyData;
use rustls::server::danger::ClientCertVerifier;
use rustls::sign::CertifiedKey;
use tokio::sync::watch;

use super::authority::Authority;
use super::provider::{certified, client_verifier};
use super::text::Hidden;
use super::{CaPin, ClusterKey, RotationError, Validity, generate_key};
use crate::wire::Issued;

/// How long the link's certificates last, unless a server is told otherwise.
pub const CERTIFICATE_LIFETIME: Duration = Duration::from_secs(365 * 24 * 3600);

/// What one server proves itself with, judges its peers by and signs for nodes with. Clones share it.
#[derive(Clone, Debug)]
pub struct Keyring {
    name: Arc<str>,
    pub(crate) lifetime: Duration,
    state: watch::Sender<Hidden<Arc<State>>>,
}

/// Watchers hear of a new key, and not of a certificate that is merely renewed.
pub(super) struct State {
    key: ClusterKey,
    validity: Validity,
    pub(super) identity: Arc<CertifiedKey>,
    pub(super) verifier: Arc<dyn ClientCertVerifier>,
}

impl ClusterKey {
    /// The keyring of the server called `name`, with the usual lifetime.
    pub fn keyring(&self, name: &str) -> Keyring {
        Keyring::new(self.clone(), name, CERTIFICATE_LIFETIME)
    }
}

impl Keyring {
    /// For the server called `name`. Its own certificates last for `lifetime`, as do those that it issues.
    pub fn new(key: ClusterKey, name: &str, lifetime: Duration) -> Self {
        Self { name: name.into(), lifetime, state: watch::Sender::new(State::new(key, name, lifetime)) }
    }

    /// The cluster key in force.
    pub fn key(&self) -> ClusterKey {
        self.state.borrow().0.key.clone()
    }

    /// That of the server's own certificate.
    pub fn validity(&self) -> Validity {
        self.current().validity
    }

    /// Puts another key in force, and ends the links that rest on a CA which it does not trust. Says whether the key
    /// differs.
    pub fn replace(&self, key: ClusterKey) -> Result<bool, RotationError> {
        let present = self.key();
        present.require_adjacent(&key)?;
        let differs = present.to_text() != key.to_text();
        if differs {
            self.state.send_replace(State::new(key, &self.name, self.lifetime));
        }
        Ok(differs)
    }

    /// Resolves once the key is as wanted.
    pub(crate) async fn until(&self, wanted: impl Fn(&ClusterKey) -> bool) {
        // This holds the sender, so the wait cannot fail.
        let _ = self.state.subscribe().wait_for(|state| wanted(&state.0.key)).await;
    }

    pub(crate) fn pin(&self) -> CaPin {
        self.state.borrow().0.key.pin()
    }

    pub(crate) fn certify_node(&self, name: &str, key: &impl PublicKeyData) -> Issued {
        let cluster_key = self.key();
        let validity = Validity::starting(SystemTime::now(), self.lifetime);
        Issued {
            certificate: cluster_key.signer.certify_node(name, key, validity).to_vec().into(),
            ca_pin: cluster_key.pin().to_bytes(),
            retired_pin: cluster_key.retired_pin().map(CaPin::to_bytes).unwrap_or_default(),
        }
    }

    /// A key for one purpose of this server, the same after every restart.
    pub(crate) fn derive(&self, purpose: &str) -> [u8; 32] {
        self.key().derive(purpose, &self.name)
    }

    /// The certificate is renewed as it is needed, so none that is half spent is ever shown, whatever the clock did.
    pub(super) fn current(&self) -> Arc<State> {
        self.state.send_if_modified(|state| {
            let State { key, validity, .. } = &*state.0;
            if !(validity.issued_at..validity.renew_at(self.lifetime)).contains(&SystemTime::now()) {
                *state = State::new(key.clone(), &self.name, self.lifetime);
            }
            false
        });
        self.state.borrow().0.clone()
    }
}

impl State {
    /// One fresh key is certified by each CA, so that a dialer finds a certificate under whichever it pins. A CA never
    /// signs the other: that certificate would let the old key speak for the new one for good.
    fn new(key: ClusterKey, name: &str, lifetime: Duration) -> Hidden<Arc<Self>> {
        let (own_key, validity) = (generate_key(), Validity::starting(SystemTime::now(), lifetime));
        let pair = |ca: &Authority| [ca.certify_server(name, &own_key, validity), ca.certificate()];
        let identity = certified(key.authorities().flat_map(pair).collect(), &own_key);
        let verifier = client_verifier(key.authorities().map(Authority::certificate));
        Hidden(Arc::new(Self { key, validity, identity, verifier }))
    }
}
