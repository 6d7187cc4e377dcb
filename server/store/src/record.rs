//! The values that the store keeps.

use std::sync::Arc;

use legation_proto::{
    Authority, Check, Event, GatewayService, KvEntry, MemberRef, Node, Resource, Row, Service, Session, Transition,
    VirtualIp, names::fold,
};

use crate::{
    key::{Key, Space},
    stored::{LockDelay, Member, Renewal, VirtualIpCounter, frame},
};

/// A type of value that a [`Record`] can hold.
pub(crate) trait Stored: Clone + Into<Record> + 'static {
    fn key(&self) -> Key;
    fn in_record(record: &Record) -> Option<&Arc<Self>>;
}

macro_rules! records {
    ($($name:ident: |$value:pat_param| $key:expr,)*) => {
        #[derive(Clone)]
        pub(crate) enum Record {
            $($name(Arc<$name>),)*
        }

        impl Record {
            pub(crate) fn key(&self) -> Key {
                match self {
                    $(Self::$name(value) => value.key(),)*
                }
            }

            pub(crate) fn to_frame(&self) -> frame::Kind {
                match self {
                    $(Self::$name(value) => frame::Kind::$name($name::clone(value)),)*
                }
            }

            pub(crate) fn from_frame(frame: frame::Kind) -> Option<Self> {
                match frame {
                    $(frame::Kind::$name(value) => Some(value.into()),)*
                    _ => None,
                }
            }
        }

        $(impl From<$name> for Record {
            fn from(value: $name) -> Self {
                Self::$name(Arc::new(value))
            }
        }

        impl Stored for $name {
            fn key(&self) -> Key {
                let $value = self;
                $key
            }

            fn in_record(record: &Record) -> Option<&Arc<Self>> {
                match record {
                    Record::$name(value) => Some(value),
                    _ => None,
                }
            }
        })*
    };
}

records! {
    Node: |node| Key::of_node(Space::Node, &node.tenancy, &node.name),
    Service: |service| Key::on_node(Space::Service, &service.tenancy, &service.node, &service.id),
    Check: |check| Key::on_node(Space::Check, &check.tenancy, &check.node, &check.id),
    KvEntry: |entry| Key::kv(&entry.tenancy, &entry.key),
    Session: |session| Key::new(Space::Session, &session.tenancy, &[&fold(&session.id)]),
    Resource: |resource| Key::new(Space::Resource, &resource.tenancy, &[&resource.type_name, &fold(&resource.name)]),
    Authority: |_| Key::space(Space::Authority),
    Member: |member| Key::of_node(Space::Member, &member.tenancy, &member.node),
    Renewal: |renewal| Key::new(Space::Renewal, &renewal.tenancy, &[&renewal.session]),
    LockDelay: |delay| Key::new(Space::LockDelay, &delay.tenancy, &[&delay.key]),
    Event: |event| Key::new(Space::Event, &event.tenancy, &[&format!("{:016x}", event.sequence)]),
    VirtualIp: |ip| Key::new(Space::VirtualIp, &ip.tenancy, &[&ip.service]),
    VirtualIpCounter: |_| Key::space(Space::VirtualIpCounter),
    GatewayService: |link| link_key(link),
    Transition: |transition| transition_key(transition.sequence),
}

impl Record {
    /// What a query shows of it, if any can.
    pub(crate) fn to_row(&self) -> Option<Row> {
        match self {
            Self::Node(node) => Some(Node::clone(node).into()),
            Self::Service(service) => Some(Service::clone(service).into()),
            Self::Check(check) => Some(Check::clone(check).into()),
            Self::KvEntry(entry) => Some(KvEntry::clone(entry).into()),
            Self::Session(session) => Some(Session::clone(session).into()),
            Self::Resource(resource) => Some(Resource::clone(resource).into()),
            Self::Event(event) => Some(Event::clone(event).into()),
            Self::Transition(transition) => Some(Transition::clone(transition).into()),
            Self::Authority(authority) => authority.roots.clone().map(Row::from),
            Self::VirtualIp(ip) => Some(VirtualIp::clone(ip).into()),
            Self::GatewayService(link) => Some(GatewayService::clone(link).into()),
            Self::Member(_) | Self::Renewal(_) | Self::LockDelay(_) | Self::VirtualIpCounter(_) => None,
        }
    }

    /// Whether no answer would show that the other had replaced it.
    pub(crate) fn looks_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Member(one), Self::Member(other)) => one.alive == other.alive,
            (Self::Authority(one), Self::Authority(other)) => one.roots == other.roots,
            _ => false,
        }
    }

    /// The same value, last modified at this index.
    pub(crate) fn restamped(mut self, index: u64) -> Self {
        match &mut self {
            Self::Node(node) => Arc::make_mut(node).modify_index = index,
            Self::Service(service) => Arc::make_mut(service).modify_index = index,
            Self::Check(check) => Arc::make_mut(check).modify_index = index,
            Self::KvEntry(entry) => Arc::make_mut(entry).modify_index = index,
            Self::Session(session) => Arc::make_mut(session).modify_index = index,
            Self::Resource(resource) => {
                let resource = Arc::make_mut(resource);
                (resource.modify_index, resource.written_index) = (index, 0);
            }
            Self::GatewayService(link) => Arc::make_mut(link).modify_index = index,
            Self::Member(member) => Arc::make_mut(member).modify_index = index,
            Self::Renewal(renewal) => Arc::make_mut(renewal).index = index,
            Self::Authority(authority) => {
                let authority = Arc::make_mut(authority);
                authority.modify_index = index;
                let roots = authority.roots.iter_mut().flat_map(|roots| &mut roots.roots);
                roots.for_each(|root| root.modify_index = index);
            }
            Self::LockDelay(_)
            | Self::Event(_)
            | Self::Transition(_)
            | Self::VirtualIp(_)
            | Self::VirtualIpCounter(_) => {}
        }
        self
    }
}

/// A value that shows when it was created and last modified.
pub(crate) trait Stamped: Stored + PartialEq + Into<Row> {
    fn create_index(&self) -> u64;
    fn modify_index(&self) -> u64;
    fn stamp(&mut self, create_index: u64, modify_index: u64);
}

macro_rules! stamped {
    ($($name:ident),*) => {$(
        impl Stamped for $name {
            fn create_index(&self) -> u64 {
                self.create_index
            }

            fn modify_index(&self) -> u64 {
                self.modify_index
            }

            fn stamp(&mut self, create_index: u64, modify_index: u64) {
                (self.create_index, self.modify_index) = (create_index, modify_index);
            }
        }
    )*};
}

stamped!(Node, Service, Check, KvEntry, Session, Resource, GatewayService);

impl Member {
    /// Names it as it stands, for a command that must leave it alone if it joins again first.
    pub fn to_ref(&self) -> MemberRef {
        MemberRef { tenancy: self.tenancy.clone(), node: self.node.clone(), modify_index: self.modify_index }
    }
}

fn link_key(link: &GatewayService) -> Key {
    let namespace = link.tenancy.as_ref().map_or("", |tenancy| &tenancy.namespace);
    let names = [&link.gateway, link.gateway_kind().as_str(), namespace, &link.service, &format!("{:05}", link.port)];
    Key::new(Space::GatewayService, &link.gateway_tenancy, &names)
}

pub(crate) fn transition_key(sequence: u64) -> Key {
    Key::from(&[&[Space::Transition as u8][..], &sequence.to_be_bytes()].concat()[..])
}
