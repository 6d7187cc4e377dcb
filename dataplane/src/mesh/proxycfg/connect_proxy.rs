//! What a sidecar's configuration is made of.

use legation_proto::acl::Authorizer;
use legation_proto::{AclMode, ProxyMode};
use legation_resources::mesh::{JwtProvider, chain::ServiceId, intentions::Intentions};
use legation_xds::{Addresses, Admission, Base, ConfigSnapshot, ConnectProxy};

use super::answers::Answers;
use super::upstreams::Caller;
use super::{peers, transparent};
use crate::mesh::missing::Missing;

pub(super) fn join(
    base: Result<Base, Missing>,
    caller: &Caller,
    answers: &mut dyn Answers,
) -> Result<ConfigSnapshot, Missing> {
    let sidecar = caller.sidecar;
    let admission = admission(&ServiceId::new(&sidecar.tenancy, &sidecar.service), caller.token, answers);
    let upstreams = match caller.settings.mode() {
        ProxyMode::Transparent => transparent::follow(caller, answers),
        _ => caller.follow_all(sidecar.destinations(), answers).map(|all| (all, Addresses::new())),
    };
    let mut proxy = ConnectProxy::new(base?, admission.ok_or(Missing::Intentions)?);
    (proxy.base.upstreams, proxy.addresses) = upstreams?;
    Ok(ConfigSnapshot::ConnectProxy(proxy))
}

/// Who may call a service.
pub(super) fn admission(service: &ServiceId, token: &Authorizer, answers: &mut dyn Answers) -> Option<Admission> {
    let [named, wildcard, everywhere] = Intentions::queries(&service.tenancy, &service.name).map(|it| answers.data(it));
    let (providers, peers) = (answers.entries::<JwtProvider>(&service.tenancy), peers::calling(service, answers));
    let intentions = Intentions::new([named?, wildcard?, everywhere?], token.mode() != AclMode::Deny);
    Some(Admission { intentions: intentions.with_providers(providers?.rows()), peers: peers? })
}
