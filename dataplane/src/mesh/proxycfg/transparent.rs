//! A transparent proxy's upstreams, which follow from intentions, and the addresses that lead to them.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::sync::Arc;

use legation_proto::{Instance, Query, Resource, Tenancy, UpstreamKind, VirtualIp, names, query::Kind};
use legation_resources::mesh::{ServiceDefaults, chain::TargetId, defaults::Defaults};
use legation_uplink::Answer;
use legation_xds::{Addresses, Callee, Destination, Upstream};

use legation_proto::names::FOREIGN_VIRTUAL_IP;

use super::answers::Answers;
use super::upstreams::{Caller, by_address};
use crate::mesh::missing::Missing;

/// An instance's word that an address leads to it or to its service.
struct Claim {
    address: Ipv4Addr,
    callee: Arc<Callee>,
    /// The highest wins. An instance's own address may pass to another before the last has been removed, so there the
    /// later registration ranks higher. A service's address must not be taken from it, so there the earlier one does.
    rank: u64,
}

pub(super) fn follow(caller: &Caller, answers: &mut dyn Answers) -> Result<(Vec<Upstream>, Addresses), Missing> {
    let sidecar = caller.sidecar;
    let query = Query::new(Kind::UpstreamsOf(sidecar.service.clone())).within(&sidecar.tenancy);
    let imported = answers.ask(Query::new(Kind::MeshServices(true)).within(&sidecar.tenancy));
    let inferred: [_; 2] = answers.ask(query).zip(imported).ok_or(Missing::Upstreams)?.into();
    let inferred = || inferred.iter().flat_map(Answer::rows::<VirtualIp>);
    let mut destinations = sidecar.destinations().to_vec();
    let unlisted = inferred().map(|ip| Destination::service(ip.tenancy.as_ref(), &ip.service));
    destinations.extend(unlisted.filter(|new| !sidecar.destinations().iter().any(|listed| listed.is(new))));
    let mut upstreams = caller.follow_all(&destinations, answers)?;

    let claims = claims(caller, &upstreams, answers).ok_or(Missing::Instances)?;
    upstreams.extend(Vec::from_iter(upstreams.iter().flat_map(by_address)));
    let mut claims = Vec::from_iter(claims.iter().flat_map(|claims| claims.iter()));
    // What comes later in these lists replaces what comes earlier.
    claims.sort_by_key(|claim| (claim.callee.direct_port.is_none(), claim.rank));
    let claimed = claims.into_iter().map(|claim| (claim.address, claim.callee.clone()));
    let given = inferred().filter_map(|ip| Some((ip.ip()?, callee(&ip.tenancy, &ip.service, None))));
    let mut addresses = Addresses::new();
    addresses.extend(claimed.chain(given));
    Ok((upstreams, addresses))
}

/// Those of each service that an upstream leads to. Their answers have been asked for already.
fn claims(caller: &Caller, upstreams: &[Upstream], answers: &mut dyn Answers) -> Option<Vec<Arc<Vec<Claim>>>> {
    let (mut claims, mut seen) = (Vec::new(), BTreeSet::new());
    for Upstream { destination: to, chain, .. } in
        upstreams.iter().filter(|it| caller.may_read(&it.destination).is_ok())
    {
        let is_here = |id: &&TargetId| {
            let is_imported = Tenancy::peer_in(&id.tenancy).is_some();
            to.kind == UpstreamKind::Service && id.datacenter == caller.roots.datacenter && !is_imported
        };
        for id in chain.targets.keys().filter(is_here).filter(|id| seen.insert((&id.tenancy, &id.service))) {
            let entries = answers.ask(Query::chain_entries(&to.name).within(&to.tenancy))?;
            let is_direct = *entries.memo(id.clone(), || Some(is_dialled_directly(&entries, id)))?;
            let instances = answers.ask(Query::mesh_health(&id.service).within(&id.tenancy))?;
            let claim_all = || Some(instances.rows().flat_map(|instance| claims_of(instance, id, is_direct)).collect());
            claims.push(instances.memo(is_direct, claim_all)?);
        }
    }
    Some(claims)
}

/// Whether the defaults say so of every instance of a target.
fn is_dialled_directly(entries: &Answer, id: &TargetId) -> bool {
    let mut own =
        entries.rows::<Resource>().filter(|it| it.tenancy == id.tenancy && names::same(&it.name, &id.service));
    let defaults = Defaults {
        service: own.find_map(Resource::data_as::<ServiceDefaults>).unwrap_or_default(),
        proxy: entries.rows::<Resource>().find_map(Resource::data_as).unwrap_or_default(),
        ..Defaults::default()
    };
    defaults.beneath(&Default::default()).transparent_proxy.is_some_and(|it| it.dialed_directly)
}

fn claims_of(instance: &Instance, id: &TargetId, is_direct: bool) -> Vec<Claim> {
    let Some(service) = instance.service.as_ref().filter(|service| !service.kind().is_gateway()) else {
        return Vec::new();
    };
    let claim = |address: &str, direct_port: Option<u16>| {
        let is_free = |ip: &Ipv4Addr| !ip.is_loopback() && ip.octets()[0] != VirtualIp::FIRST_OCTET;
        let address = address.parse().ok().filter(is_free)?;
        let rank = if direct_port.is_some() { service.modify_index } else { u64::MAX - service.modify_index };
        Some(Claim { address, callee: callee(&id.tenancy, &id.service, direct_port), rank })
    };
    let asks = service.proxy.as_ref().and_then(|proxy| proxy.transparent_proxy).is_some_and(|it| it.dialed_directly);
    let port = u16::try_from(service.port).ok().filter(|port| *port != 0 && (is_direct || asks));
    let direct = port.and_then(|port| claim(instance.address(), Some(port)));
    let foreign = service.tagged_addresses.get(FOREIGN_VIRTUAL_IP).and_then(|tagged| claim(&tagged.address, None));
    direct.into_iter().chain(foreign).collect()
}

fn callee(tenancy: &Option<Tenancy>, service: &str, direct_port: Option<u16>) -> Arc<Callee> {
    Arc::new(Callee { tenancy: tenancy.clone(), service: service.into(), direct_port })
}

#[cfg(test)]
mod tests {
    use legation_proto::{AclMode, CaRoots, Permissions, Proxy, Service, ServiceKind, acl::Authorizer};
    use legation_uplink::Asker;
    use legation_xds::Sidecar;

    use super::*;
    use crate::mesh::proxycfg::tests::Scripted;

    #[test]
    fn a_listed_upstream_that_the_token_may_not_read_holds_nothing_up() {
        let db = legation_proto::Upstream { destination_name: "db".into(), local_bind_port: 1, ..Default::default() };
        let proxy = Some(Box::new(Proxy { upstreams: vec![db], ..Proxy::default() }));
        let service = Service { kind: ServiceKind::ConnectProxy.into(), port: 2, proxy, ..Service::default() };
        let sidecar = Sidecar::read(&service, Ipv4Addr::LOCALHOST.into()).unwrap();
        let token = Authorizer::new(&Permissions { mode: AclMode::Deny.into(), ..Permissions::default() });
        let (defaults, roots) = (Defaults::default(), CaRoots::naming("a.consul", "dc1"));
        let mut confined = Scripted(|_: &Asker, query: &Query| {
            matches!(query.kind, Some(Kind::UpstreamsOf(_) | Kind::MeshServices(_))).then(|| Ok(Vec::new()))
        });
        let (upstreams, _) = follow(&Caller::new(&sidecar, &token, &defaults, &roots), &mut confined).unwrap();
        assert!(upstreams[0].warnings[0].contains("'service:read'"), "{upstreams:?}");
    }
}
