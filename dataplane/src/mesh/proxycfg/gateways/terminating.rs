//! A terminating gateway: for each of its services a leaf, the intentions, and the places outside the mesh.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use legation_proto::{GatewayService, Instance, Query, ServiceAddress, Subject};
use legation_resources::mesh::chain::{Resolution, ServiceId};
use legation_resources::mesh::{self, ServiceDefaults, ServiceResolver};
use legation_xds::{Base, ConfigSnapshot, Endpoint, KeyPair, Linked, Origination, TerminatingGateway};

use crate::mesh::Holder;
use crate::mesh::missing::Missing;
use crate::mesh::proxycfg::answers::{Answers, all};
use crate::mesh::proxycfg::upstreams::{Caller, DEFAULT_CONNECT_TIMEOUT, members};
use crate::mesh::proxycfg::{connect_proxy::admission, files::PemFiles};

/// A service that cannot be served is left out with a warning, so that it does not hold up the others.
pub(in crate::mesh::proxycfg) fn join(
    base: Result<Base, Missing>,
    caller: &Caller,
    answers: &mut dyn Answers,
) -> Result<ConfigSnapshot, Missing> {
    let (links, mut warnings) = (super::links_of(caller.sidecar, answers).ok_or(Missing::Entry)?, Vec::new());
    let found: Option<Vec<_>> = all(links.iter().map(|link| linked(link, caller, answers, &mut warnings)));
    let (mut base, mut services) = (base?, BTreeMap::new());
    for (link, linked) in links.iter().zip(found.ok_or(Missing::Linked)?) {
        let service = ServiceId::new(&link.tenancy, &link.service);
        match linked {
            Ok(linked) => drop(services.insert(service, linked)),
            Err(reason) => warnings.push(format!("the service {service} is left out: {reason}")),
        }
    }
    base.warnings = warnings;
    Ok(ConfigSnapshot::TerminatingGateway(TerminatingGateway { base, services }))
}

/// Gives `None` while any part has yet to arrive.
fn linked(
    link: &GatewayService,
    caller: &Caller,
    answers: &mut dyn Answers,
    warnings: &mut Vec<String>,
) -> Option<Result<Linked, String>> {
    let (GatewayService { tenancy, service: name, .. }, service) = (link, ServiceId::new(&link.tenancy, &link.service));
    let needs = [Subject::Service.write(), Subject::Intention.read()];
    if let Err(refusal) = needs.into_iter().try_for_each(|need| caller.token.require(need.of(name).within(tenancy))) {
        return Some(Err(refusal.message));
    }
    let (leaf, admission) = (answers.leaf(Holder::service(tenancy, name)), admission(&service, caller.token, answers));
    let (defaults, resolver) =
        (answers.entry::<ServiceDefaults>(tenancy, name), answers.entry::<ServiceResolver>(tenancy, name));
    let instances = answers.ask(Query::health(name).within(tenancy));
    let tls = (!link.ca_file.is_empty())
        .then(|| origination(link, answers, warnings).ok_or("its TLS files are not usable"))
        .transpose();
    let (leaf, admission, defaults, resolver, instances) = (leaf?, admission?, defaults?, resolver?, instances?);

    if defaults.envoy_extensions.iter().any(|extension| extension.required) {
        return Some(Err("it requires an extension, which only a sidecar has".into()));
    }
    let for_sidecars = [
        ("EnvoyExtensions", !defaults.envoy_extensions.is_empty()),
        ("RateLimits", defaults.rate_limits.is_some()),
        ("MaxInboundConnections", defaults.max_inbound_connections != 0),
    ];
    let idle = for_sidecars.into_iter().filter(|(_, is_set)| *is_set);
    warnings.extend(
        idle.map(|(key, _)| format!("ignoring the {key} of the service {service}: only a sidecar applies that")),
    );

    let subsets = defaults.destination.as_ref().map(outside).unwrap_or_else(|| {
        let subsets = members::by_subset(&instances, &resolver, &caller.roots.datacenter, |it: &Instance| {
            it.service.as_ref().is_some_and(|service| !service.is_proxy())
        });
        subsets.collect()
    });
    let timeout =
        resolver.connect_timeout.and_then(|time| Duration::try_from(time).ok()).filter(|time| !time.is_zero());
    Some(leaf.map_err(|refusal| refusal.message).and_then(|leaf| {
        Ok(Linked {
            protocol: defaults.protocol_under(&caller.defaults.proxy),
            leaf: KeyPair {
                chain_pem: leaf.certificate.chain_pem.clone(),
                private_key_pem: leaf.private_key_pem.clone(),
            },
            admission,
            tls: tls?,
            rewrites_host: !link.disable_auto_host_rewrite,
            connect_timeout: timeout.unwrap_or(DEFAULT_CONNECT_TIMEOUT),
            resolution: Resolution { load_balancer: resolver.load_balancer, ..Resolution::default() },
            subsets,
        })
    }))
}

/// A subset for each address, and one for them all.
fn outside(destination: &mesh::Destination) -> BTreeMap<String, Arc<Vec<Endpoint>>> {
    let endpoint = |address: &str| Endpoint::from(ServiceAddress { address: address.into(), port: destination.port });
    let each = destination.subsets().map(|(subset, address)| (subset, vec![endpoint(address)]));
    let any = (String::new(), destination.addresses.iter().map(|address| endpoint(address)).collect());
    each.chain([any]).map(|(subset, endpoints)| (subset, Arc::new(endpoints))).collect()
}

fn origination(link: &GatewayService, answers: &mut dyn Answers, warnings: &mut Vec<String>) -> Option<Origination> {
    let mut read = |files| {
        let contents = answers.files(files);
        warnings.extend(contents.fault);
        contents.usable
    };
    let roots = read(PemFiles::Roots(link.ca_file.clone()));
    let client = match (link.cert_file.clone(), link.key_file.clone()) {
        (certificate, _) if certificate.is_empty() => None,
        (certificate, private_key) => Some(read(PemFiles::Pair { certificate, private_key })?),
    };
    Some(Origination { roots_pem: roots?.chain_pem, client, server_name: link.sni.clone() })
}
