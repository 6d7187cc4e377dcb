//! What one registration is kept current by.

use std::sync::Arc;

use legation_proto::{Credential, Subject, acl::Authorizer};
use legation_uplink::Permit;
use legation_xds::{ConfigSnapshot, Refusal, Sidecar};

use super::join::{Own, join};
use super::live::Live;
use super::{Sources, require_identity};
use crate::mesh::missing::Missing;
use crate::mesh::{Holder, LeafWatch};

/// The views and the leaf that one registration needs, as its token may have them.
pub(super) struct Watches {
    sidecar: Arc<Sidecar>,
    permit: Permit,
    leaf: LeafWatch,
    live: Live,
}

impl Watches {
    pub(super) fn open(sources: &Sources, sidecar: Sidecar, token: Credential) -> Result<Self, Refusal> {
        let leaf = sources
            .leaves
            .watch(Holder::service(&sidecar.tenancy, &sidecar.service), &token)
            .map_err(|refusal| Refusal::Unavailable(refusal.message))?;
        let uplink = sources.uplink.acting_as(token);
        Ok(Self {
            sidecar: Arc::new(sidecar),
            permit: uplink.permit(),
            leaf,
            live: Live::new(uplink, sources.leaves.clone()),
        })
    }

    /// Whether they are those of this registration's service and token.
    pub(super) fn are_for(&self, sidecar: &Sidecar, token: &Credential) -> bool {
        (&self.sidecar.tenancy, &self.sidecar.service) == (&sidecar.tenancy, &sidecar.service)
            && self.live.credential() == token
    }

    /// Takes the registration as it is now, and keeps the views that it still needs.
    pub(super) fn following(self, sidecar: Sidecar) -> Self {
        Self { sidecar: Arc::new(sidecar), ..self }
    }

    /// Waits for any part to change since the last [`Self::join`].
    pub(super) async fn changed(&mut self) {
        tokio::select! {
            () = self.permit.changed() => {}
            () = self.leaf.changed() => {}
            () = self.live.changed() => {}
        }
    }

    /// The snapshot as things stand, or a part that it lacks.
    pub(super) fn join(&mut self) -> Result<ConfigSnapshot, Missing> {
        self.live.begin_round();
        let snapshot = join(&self.own(), &mut self.live)?;
        self.live.release_unasked();
        Ok(snapshot)
    }

    /// The parts that are no query's answer.
    fn own(&self) -> Own {
        Own { sidecar: self.sidecar.clone(), token: self.permitted_token(), leaf: self.leaf.current() }
    }

    /// The permissions of the proxy's token, if it may have its service's key and intentions.
    fn permitted_token(&self) -> Result<Arc<Authorizer>, Missing> {
        let Sidecar { kind, service, tenancy, .. } = &*self.sidecar;
        let token = self.permit.current().ok_or(Missing::Permissions)?.and_then(|token| {
            require_identity(&self.sidecar, &token)?;
            if !kind.is_gateway() {
                token.require(Subject::Intention.read().of(service).within(tenancy))?;
            }
            Ok(token)
        });
        token.map_err(|refusal| Missing::Refused(refusal.message))
    }
}
