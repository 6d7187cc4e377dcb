//! An ingress gateway: its entry's listeners, and an upstream for each service on them.

use std::collections::BTreeMap;

use legation_resources::mesh::{self, chain::ServiceId};
use legation_xds::{Base, ConfigSnapshot, Destination, IngressGateway};

use crate::mesh::Holder;
use crate::mesh::missing::Missing;
use crate::mesh::proxycfg::{answers::Answers, upstreams::Caller};

pub(in crate::mesh::proxycfg) fn join(
    base: Result<Base, Missing>,
    caller: &Caller,
    answers: &mut dyn Answers,
) -> Result<ConfigSnapshot, Missing> {
    let (gateway, roots) = (caller.sidecar, caller.roots);
    let entry: Option<mesh::IngressGateway> = answers.entry(&gateway.tenancy, &gateway.service);
    let (links, entry) = super::links_of(gateway, answers).zip(entry).ok_or(Missing::Entry)?;
    let home = ServiceId::new(&gateway.tenancy, &gateway.service);

    let (mut services, mut destinations) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
    for link in links {
        let (service, listener) =
            (ServiceId::new(&link.tenancy, &link.service), entry.listeners.iter().find(|it| it.port == link.port));
        // The two answers need not be of the same moment.
        let Some(listed) = listener.and_then(|listener| listener.listing_of(&home, &service)) else { continue };
        let destination =
            || Destination::service(link.tenancy.as_ref(), &link.service).with_settings(entry.settings_for(listed));
        destinations.entry(service.clone()).or_insert_with(destination);
        services.entry(link.port).or_default().push(service);
    }
    let upstreams = caller.follow_all(&Vec::from_iter(destinations.into_values()), answers);

    let holder = Holder {
        dns_names: entry.dns_names(&home, &roots.datacenter),
        ..Holder::service(&gateway.tenancy, &gateway.service)
    };
    let named = (!holder.dns_names.is_empty()).then(|| answers.leaf(holder));
    let mut base = base?;
    if let Some(leaf) = named {
        base.identity = leaf.and_then(|leaf| leaf.ok()?.identity(roots)).ok_or(Missing::OtherLeaves)?;
    }
    base.upstreams = upstreams?;
    Ok(ConfigSnapshot::IngressGateway(IngressGateway { base, entry, services }))
}
