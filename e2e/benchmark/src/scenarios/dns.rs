//! Lookups of one service at an edge of three servers.

use std::collections::BTreeSet;

use hickory_proto::op::Message;
use hickory_proto::rr::{RData, RecordType};
use legation_e2e::{eventually_eq, port};

use crate::deployment::{Deployment, Product};
use crate::load::{Throughput, dns::Generator};
use crate::options::Options;
use crate::report::Targets;
use crate::{block_on, catalog};

const INSTANCES: usize = 10;
const IN_FLIGHT: u16 = 64;
const NAME: &str = "web.service.consul.";
const KINDS: [RecordType; 2] = [RecordType::A, RecordType::SRV];

pub(super) fn run(options: &Options) {
    println!("{IN_FLIGHT} queries in flight, each answered with {} instances.", options.scaled(INSTANCES));
    let (ours, consul) = options.side_by_side(|product| block_on(measure(product, options)));
    let (mut table, mut targets) = (Throughput::table("lookup"), Targets::new());
    for (at, kind) in KINDS.into_iter().enumerate() {
        let (ours, consul) = (&ours[at], consul.as_ref().map(|consul| &consul[at]));
        ours.add_to(&mut table, &format!("Legation, {kind}"), consul);
        consul.inspect(|consul| consul.add_to(&mut table, &format!("Consul with its cache, {kind}"), None));
        targets.judge_ratio(&format!("{kind} lookups 3x Consul"), ours.ratio_to(consul), |ratio| ratio >= 3.0);
    }
    println!("{table}\n{targets}");
}

async fn measure(product: Product, options: &Options) -> Vec<Throughput> {
    let deployment = Deployment::start(product, 3);
    let (edge, instances) = (deployment.edge(), options.scaled(INSTANCES));
    catalog::register(&edge, catalog::service("web", instances)).await;
    eventually_eq("the addresses", || edge.dns().over_tcp().a(NAME).len(), instances);

    let mut figures = Vec::new();
    for kind in KINDS {
        let generator = Generator::new(edge.at(port::DNS), NAME, kind, IN_FLIGHT).await;
        let load = async |duration| generator.run(duration, instances, |reply| check(&reply, kind, instances)).await;
        figures.push(Throughput::measure(&deployment.with([&edge]), options.duration, load).await);
    }
    figures
}

/// A reply must give every instance's address and, for SRV, its port.
fn check(reply: &Message, kind: RecordType, instances: usize) {
    let (mut addresses, mut ports) = (BTreeSet::new(), BTreeSet::new());
    for record in reply.answers.iter().chain(&reply.additionals) {
        match &record.data {
            RData::A(address) => addresses.extend([address.0]),
            RData::SRV(service) => ports.extend([service.port]),
            _ => {}
        }
    }
    assert_eq!(addresses, (0..instances).map(catalog::address).collect());
    if kind == RecordType::SRV {
        assert_eq!(ports, (0..instances).map(catalog::port).collect());
    }
}
