//! Packets in and out, with rows in place of views.

mod answers;
mod packets;
mod queries;
mod recursors;
mod settings;
mod sockets;

use std::{net::Ipv4Addr, sync::Arc};

use hickory_proto::{
    op::{self, Edns, Message, ResponseCode},
    rr::{Name, Record, RecordType},
};
use legation_proto::{Check, Health, Instance, Node, Query, Resource, Row, RowType, Service, names::same, query::Kind};
use legation_uplink::Asker;
use rand::{SeedableRng, rngs::StdRng};

use super::{
    DnsConfig,
    ready_made::ReadyMade,
    records::Zone,
    resolve::{Catalog, NotLoaded, Recipe, Resolver, Rows},
    transport::Transport,
    wire::Request,
};

const UDP: Transport = Transport::Udp(u16::MAX);

/// A catalog in which every query is loaded, but for those of the service `unloaded`.
#[derive(Default)]
struct World {
    instances: Vec<Instance>,
    queries: Vec<Resource>,
    config: DnsConfig,
    seed: u64,
}

impl Catalog for World {
    type Rows = Vec<Row>;

    fn is_refused(&self, _: Query, _: &Asker) -> bool {
        false
    }

    fn get(&self, query: Query, _: &Asker) -> Option<Vec<Row>> {
        if query == crate::prepared::stored() {
            return Some(self.queries.iter().cloned().map(Row::from).collect());
        }
        let nodes = self.instances.iter().filter_map(|instance| instance.node.clone());
        Some(match query.kind? {
            Kind::Instances(wanted) if wanted.service == "unloaded" => return None,
            Kind::Instances(wanted) => {
                let matches = |service: &Service| {
                    let name = if wanted.mesh { service.mesh_destination() } else { Some(service.name.as_str()) };
                    name.is_some_and(|name| same(name, &wanted.service))
                };
                let instances = self.instances.iter().filter(|instance| instance.service.as_ref().is_some_and(matches));
                instances.cloned().map(Row::from).collect()
            }
            Kind::NodeServices(name) => nodes.filter(|node| same(&node.name, &name)).map(Row::from).collect(),
            Kind::NodeSuffix(end) => {
                nodes.filter(|node| node.name.ends_with(&format!(".{end}"))).map(Row::from).collect()
            }
            Kind::AtAddress(ip) => {
                let services = self.instances.iter().filter_map(|instance| instance.service.clone());
                let services = services.filter(|service| service.address == ip).map(Row::from);
                nodes.filter(|node| node.address == ip).map(Row::from).chain(services).collect()
            }
            other => panic!("DNS has no use for {other:?}"),
        })
    }
}

impl Rows for Vec<Row> {
    fn of_type<'a, T: RowType + 'a>(&'a self) -> impl Iterator<Item = &'a T> {
        self.iter().filter_map(T::in_row)
    }

    fn is_filtered(&self) -> bool {
        false
    }

    fn ready_made(&self, _: Recipe, make: impl FnOnce() -> Option<ReadyMade>) -> Option<Arc<ReadyMade>> {
        make().map(Arc::new)
    }
}

impl<'a> Zone<'a> {
    pub(super) fn of(config: &'a DnsConfig) -> Self {
        Self {
            config,
            domain: &config.domain,
            datacenter: "dc1",
            others: &[],
            abroad: None,
            node: "edge",
            partition: &None,
            serial: 7,
        }
    }
}

impl World {
    fn of(instances: impl IntoIterator<Item = Instance>) -> Self {
        Self { instances: instances.into_iter().collect(), ..Self::default() }
    }

    fn with(mut self, change: impl FnOnce(&mut DnsConfig)) -> Self {
        change(&mut self.config);
        self
    }

    /// `count` instances of `web`, each on its own node.
    fn crowd(count: u32) -> Self {
        Self::of((1..=count).map(|n| {
            let address = Ipv4Addr::from_bits(Ipv4Addr::LOCALHOST.to_bits() + n).to_string();
            instance(&format!("node-{n}"), &address, service("web"))
        }))
    }

    fn exchange(&self, packet: &[u8], transport: Transport) -> Result<Option<Vec<u8>>, NotLoaded> {
        let request = match Request::read(packet, transport, Arc::new(self.config.clone())) {
            Ok(request) => request,
            Err(reply) => return Ok(reply),
        };
        let domain = self.config.domain_of(&request.question.name).unwrap_or(&self.config.domain);
        let zone = Zone { domain, ..Zone::of(&self.config) };
        let resolution = Resolver { zone, catalog: self, random: StdRng::seed_from_u64(self.seed) }.resolve(
            &request.question.name,
            request.question.query_type,
            request.max_answers(),
        )?;
        Ok(request.reply(&resolution))
    }

    fn send(&self, query: &Message, transport: Transport) -> Message {
        Message::from_vec(&self.exchange(&query.to_vec().unwrap(), transport).unwrap().unwrap()).unwrap()
    }

    fn ask(&self, name: &str, kind: RecordType) -> Message {
        self.send(&query(name, kind), Transport::Tcp)
    }

    /// The sorted data of the answers, which there must be.
    #[track_caller]
    fn answers(&self, name: &str, kind: RecordType) -> Vec<String> {
        let reply = self.ask(name, kind);
        assert_eq!(reply.response_code, ResponseCode::NoError, "{name}");
        sorted(reply.answers.iter().map(|record| record.data.to_string()))
    }

    #[track_caller]
    fn assert_empty(&self, name: &str, kind: RecordType, code: ResponseCode) {
        let reply = self.ask(name, kind);
        assert_eq!((reply.response_code, reply.answers.len(), reply.authoritative), (code, 0, true), "{name}");
        assert_eq!(lines(&reply.authorities), ["consul. SOA ns.consul. hostmaster.consul. 7 3600 600 86400 0"]);
    }
}

fn service(name: &str) -> Service {
    Service { name: name.into(), port: 80, ..Service::default() }
}

fn service_at(name: &str, address: &str) -> Service {
    Service { address: address.into(), ..service(name) }
}

fn instance(node: &str, address: &str, service: Service) -> Instance {
    let node = Node { name: node.into(), address: address.into(), ..Node::default() };
    Instance { node: Some(node), service: Some(service), checks: Vec::new() }
}

fn with_health(status: Health, instance: Instance) -> Instance {
    Instance { checks: vec![Check { status: status.into(), ..Check::default() }], ..instance }
}

fn with_meta(pairs: &[(&str, &str)], mut instance: Instance) -> Instance {
    instance.node.as_mut().unwrap().meta = pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    instance
}

fn query(name: &str, kind: RecordType) -> Message {
    let mut message = Message::query();
    message.add_query(op::Query::query(Name::from_labels(name.split('.').map(str::as_bytes)).unwrap(), kind));
    message
}

fn with_edns(bytes: u16, mut query: Message) -> Message {
    query.edns.insert(Edns::new()).set_max_payload(bytes);
    query
}

fn lines(records: &[Record]) -> Vec<String> {
    records
        .iter()
        .map(|record| format!("{} {} {}", record.name.to_ascii(), record.record_type(), record.data))
        .collect()
}

fn sorted(items: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut items = Vec::from_iter(items);
    items.sort();
    items
}
