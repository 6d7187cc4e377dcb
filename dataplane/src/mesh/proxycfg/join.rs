//! What every proxy's configuration is made of. Each kind adds its own parts.

use std::sync::Arc;

use legation_proto::acl::Authorizer;
use legation_proto::{All, CaRoots, Credential, Query, ServiceKind, query};
use legation_resources::mesh::{Mesh, ProxyDefaults, defaults::Defaults};
use legation_xds::{Base, ConfigSnapshot, Sidecar};

use super::answers::Answers;
use super::upstreams::Caller;
use super::{connect_proxy, gateways, peers};
use crate::mesh::Leaf;
use crate::mesh::missing::Missing;

/// What a dataplane knows of a proxy without a query.
pub(super) struct Own {
    pub(super) sidecar: Arc<Sidecar>,
    /// The permissions of its token, if they let it have a configuration.
    pub(super) token: Result<Arc<Authorizer>, Missing>,
    pub(super) leaf: Option<Arc<Leaf>>,
}

/// The snapshot that these answers make, or a part that it lacks.
///
/// It asks all that it can before it gives up on any part, so that the answers load side by side.
pub(super) fn join(own: &Own, answers: &mut dyn Answers) -> Result<ConfigSnapshot, Missing> {
    let sidecar = &*own.sidecar;
    let (roots, defaults) = (roots(answers), defaults(answers, sidecar));
    let base = base(own, roots.as_ref(), defaults.as_ref());
    let (Ok(token), Some(roots), Some(defaults)) = (&own.token, &roots, &defaults) else {
        return Err(base.err().unwrap_or(Missing::Roots));
    };
    let caller = Caller::new(sidecar, token, defaults, roots);
    let builder = match sidecar.kind {
        ServiceKind::Typical | ServiceKind::ConnectProxy => connect_proxy::join,
        ServiceKind::IngressGateway => gateways::ingress::join,
        ServiceKind::ApiGateway => gateways::api::join,
        ServiceKind::TerminatingGateway => gateways::terminating::join,
        ServiceKind::MeshGateway => gateways::mesh::join,
    };
    let mut snapshot = builder(base, &caller, answers)?;
    snapshot.peers = peers::of(&snapshot, &sidecar.tenancy, answers).ok_or(Missing::Peers)?;
    snapshot.index = answers.index();
    Ok(snapshot)
}

fn base(own: &Own, roots: Option<&CaRoots>, defaults: Option<&Defaults>) -> Result<Base, Missing> {
    let leaf = own.token.clone().and(own.leaf.as_ref().ok_or(Missing::Leaf))?;
    let identity = roots.and_then(|roots| leaf.identity(roots)).ok_or(Missing::Roots)?;
    Ok(Base::new(own.sidecar.clone(), identity, defaults.cloned().ok_or(Missing::Defaults)?))
}

fn roots(answers: &mut dyn Answers) -> Option<CaRoots> {
    answers.ask_as(Credential::node().into(), Query::new(query::Kind::CaRoots(All {})))?.ok()?.first().cloned()
}

fn defaults(answers: &mut dyn Answers, Sidecar { tenancy, service, .. }: &Sidecar) -> Option<Defaults> {
    let service = answers.entry(tenancy, service);
    let (proxy, mesh) = (answers.entry(tenancy, ProxyDefaults::NAME), answers.entry(tenancy, Mesh::NAME));
    Some(Defaults { service: service?, proxy: proxy?, mesh: mesh? })
}
