//! What a proxy does, in lines that an operator can compare.

use std::collections::BTreeSet;

use legation_proto::Protocol;
use legation_resources::mesh::chain::Next;
use legation_resources::mesh::intentions::{Party, Verdict};

use crate::{Admission, ConfigSnapshot, Upstream};

/// The addresses that one line names.
const NAMED: usize = 8;

pub(super) fn outline(proxy: &ConfigSnapshot, warnings: &BTreeSet<String>) -> Vec<String> {
    let mut lines = Vec::new();
    match proxy {
        ConfigSnapshot::ConnectProxy(sidecar) => lines.extend(door(proxy.protocol(), &sidecar.admission)),
        ConfigSnapshot::TerminatingGateway(gateway) => {
            for (service, linked) in &gateway.services {
                let name = Party::new(&service.tenancy, &service.name);
                lines.extend(door(linked.protocol, &linked.admission).map(|line| format!("{name}: {line}")));
            }
        }
        ConfigSnapshot::IngressGateway(gateway) => {
            for (port, services) in &gateway.services {
                let names = services.iter().map(|service| Party::new(&service.tenancy, &service.name));
                lines.extend(names.map(|name| format!("serves {name} on {port}")));
            }
        }
        ConfigSnapshot::ApiGateway(_) | ConfigSnapshot::MeshGateway(_) => {}
    }
    proxy.upstreams.iter().for_each(|upstream| add_upstream(upstream, &mut lines));
    lines.extend(warnings.iter().map(|warning| format!("warns: {warning}")));
    lines
}

fn door(protocol: Protocol, admission: &Admission) -> impl Iterator<Item = String> {
    let verdicts = admission.intentions.settled().into_iter().map(|(party, decision)| match decision.verdict {
        Verdict::Allow => format!("allows {party}"),
        Verdict::Deny => format!("denies {party}"),
        Verdict::ByRequest => format!("judges each request from {party}"),
    });
    [format!("takes {protocol}")].into_iter().chain(verdicts)
}

fn add_upstream(Upstream { destination, chain, endpoints, .. }: &Upstream, lines: &mut Vec<String>) {
    let name = Party::new(&destination.tenancy, &destination.name);
    lines.push(format!("calls {name} over {}", chain.protocol));
    let own_routes = chain.written_routes();
    for (route, next) in own_routes {
        lines.push(format!("{name}: sends {} to {}", route.summary(), shares(next)));
    }
    lines.push(format!(
        "{name}: sends {} to {}",
        if own_routes.is_empty() { "all" } else { "the rest" },
        shares(&chain.next)
    ));
    for (target, resolution) in chain.resolutions.iter().filter(|(_, it)| !it.failover.is_empty()) {
        let others = Vec::from_iter(resolution.failover.iter().map(ToString::to_string));
        lines.push(format!("{name}: {target} fails over to {}", others.join(", then ")));
    }
    for (target, endpoints) in endpoints {
        let healthy = endpoints.iter().filter(|endpoint| endpoint.weight > 0);
        let mut named = Vec::from_iter(healthy.clone().take(NAMED).map(|it| format!("{}:{}", it.address, it.port)));
        let unnamed = healthy.count() - named.len();
        named.extend((unnamed > 0).then(|| format!("{unnamed} more")));
        let named = if named.is_empty() { "no healthy instance".into() } else { named.join(", ") };
        lines.push(format!("{name}: {target} is served by {named}"));
    }
}

fn shares(next: &Next) -> String {
    match next {
        Next::Target(target) => target.to_string(),
        Next::Split(_, shares) => {
            Vec::from_iter(shares.iter().map(|share| format!("{} ({}%)", share.target, share.percent()))).join(", ")
        }
    }
}
