//! The peers that a proxy must trust: those that it calls, and those that may call it.

use std::collections::BTreeSet;
use std::sync::Arc;

use legation_proto::Tenancy;
use legation_resources::mesh::{ComputedExports, chain::ServiceId, exports::name_in};
use legation_resources::peering::TrustBundle;
use legation_xds::{ConfigSnapshot, Peer, Peers};

use super::answers::{Answers, all};

/// The peers that a service is exported to, as far as their peerings stand.
pub(super) fn calling(service: &ServiceId, answers: &mut dyn Answers) -> Option<BTreeSet<String>> {
    let exports: ComputedExports = answers.entry(&service.tenancy, &name_in(&service.tenancy))?;
    Some(among(exports.callers_of(service).map(String::as_str), &service.tenancy, answers)?.into_keys().collect())
}

/// All that a snapshot names.
pub(super) fn of(snapshot: &ConfigSnapshot, home: &Option<Tenancy>, answers: &mut dyn Answers) -> Option<Peers> {
    let admissions = match snapshot {
        ConfigSnapshot::ConnectProxy(proxy) => vec![&proxy.admission],
        ConfigSnapshot::TerminatingGateway(gateway) => gateway.services.values().map(|it| &it.admission).collect(),
        _ => Vec::new(),
    };
    let targets = snapshot.upstreams.iter().flat_map(|upstream| &upstream.chain.targets);
    let called = targets.filter_map(|(id, target)| target.provenance.as_ref().and(Tenancy::peer_in(&id.tenancy)));
    among(called.chain(admissions.into_iter().flat_map(|it| &it.peers).map(String::as_str)), home, answers)
}

/// Those of these names that are peers of a tenancy's partition.
pub(super) fn among<'a>(
    names: impl IntoIterator<Item = &'a str>,
    home: &Option<Tenancy>,
    answers: &mut dyn Answers,
) -> Option<Peers> {
    let home = Tenancy::partition_in(home);
    let found: Vec<_> = all(BTreeSet::from_iter(names).into_iter().map(|name| {
        let TrustBundle { identity, trust } = answers.entry(&home, name)?;
        Some(
            identity
                .zip(trust)
                .map(|(identity, it)| (name.into(), Arc::new(Peer { identity, root_pems: it.root_pems }))),
        )
    }))?;
    Some(found.into_iter().flatten().collect())
}
