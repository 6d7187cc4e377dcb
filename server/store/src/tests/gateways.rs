use legation_proto::{Instance, ServiceKind};
use legation_resources::mesh::{IngressGateway, IngressListener, IngressService};

use super::*;

fn leading_to_db(ports: &[u32]) -> Op {
    let services = vec![IngressService { name: "db".into(), ..Default::default() }];
    let listener = |&port| IngressListener { port, services: services.clone(), ..Default::default() };
    let entry = IngressGateway { listeners: ports.iter().map(listener).collect(), ..Default::default() };
    Op::resource(Verb::Set, Resource { uid: "uid".into(), ..Resource::new("door", &entry) })
}

#[test]
fn the_gateways_of_a_service_keep_their_index_until_they_change() {
    let (mut replica, gateways) = (Replica::new(), || Kind::IngressOf("db".into()));
    let door = Service { kind: ServiceKind::IngressGateway.into(), port: 1, ..service("edge", "door-1", "door") };
    replica.write([set_node(node("edge")), set_service(door), leading_to_db(&[80])]);
    let keeps_its_index = |replica: &mut Replica| {
        let index = replica.index(gateways());
        for ports in [&[80, 81][..], &[82], &[80]] {
            replica.write([leading_to_db(ports)]);
        }
        replica.write([set_service(service("edge", "namesake", "door"))]);
        replica.write([Op::service(Verb::Delete, service("edge", "namesake", ""))]);
        replica.prune();
        assert_eq!((replica.read::<Instance>(gateways()).len(), replica.index(gateways())), (1, index));
        index
    };
    keeps_its_index(&mut replica);
    replica.restore(1, &replica.snapshot());
    let index = keeps_its_index(&mut replica);

    replica.write([leading_to_db(&[])]);
    assert!(replica.read::<Instance>(gateways()).is_empty() && replica.index(gateways()) > index);
}
