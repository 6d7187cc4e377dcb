//! The two ends of an intention.

use std::fmt;

use legation_proto::{
    Access, Problems, Query, Refusal, Resource, Scope, Subject, Tenancy,
    acl::Authorizer,
    names::{self, DEFAULT, WILDCARD},
};
use percent_encoding::percent_decode_str;

use crate::mesh::{IntentionSource, ServiceIntentions};

/// No namespace is named `*`, so a whole partition's entry is kept in its default one, under this name.
pub(super) const EVERYWHERE: &str = "*/*";

/// A service, or all the services of a namespace or of a partition.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Party {
    /// Which cluster it is in.
    pub origin: Origin,
    /// Folded, and spelt out. For a party in another cluster, it is the partition here that knows of that one.
    pub partition: String,
    /// Folded, and spelt out. It may be `*` if the name is.
    pub namespace: String,
    /// As it was written, or `*`.
    pub name: String,
}

/// Where a party is. Its names are folded.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// In this cluster, or a datacenter that is federated with it.
    #[default]
    Here,
    /// In this peer.
    Peer(String),
    /// In each member of this sameness group. No one caller is such a party.
    Group(String),
}

impl Origin {
    /// The one that a source's two fields name.
    pub fn of(peer: &str, sameness_group: &str) -> Self {
        match (peer, sameness_group) {
            ("", "") => Self::Here,
            ("", group) => Self::Group(names::fold(group)),
            (peer, _) => Self::Peer(names::fold(peer)),
        }
    }

    /// Its peer and its sameness group, of which at least one is empty.
    pub fn names(&self) -> (&str, &str) {
        match self {
            Self::Here => ("", ""),
            Self::Peer(peer) => (peer, ""),
            Self::Group(group) => ("", group),
        }
    }
}

/// How many services a party stands for. Each lies within the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Breadth {
    /// One.
    Service,
    /// All those of a namespace.
    Namespace,
    /// All those of a partition.
    Partition,
}

impl Breadth {
    /// Narrowest first.
    pub const ALL: [Self; 3] = [Self::Service, Self::Namespace, Self::Partition];

    fn of(namespace: &str, name: &str) -> Self {
        match (namespace, name) {
            (WILDCARD, WILDCARD) => Self::Partition,
            (_, WILDCARD) => Self::Namespace,
            _ => Self::Service,
        }
    }
}

impl Party {
    /// The party of this name in a tenancy.
    pub fn new(tenancy: &Option<Tenancy>, name: &str) -> Self {
        let Tenancy { partition, namespace, peer } = tenancy.clone().unwrap_or_default();
        Self { origin: Origin::of(&peer, ""), ..Self::of(&partition, &namespace, name) }
    }

    /// The party with these parts. An empty partition or namespace is the default one.
    pub fn of(partition: &str, namespace: &str, name: &str) -> Self {
        let spelt = |part: &str| names::fold(if part.is_empty() { DEFAULT } else { part });
        Self { origin: Origin::Here, partition: spelt(partition), namespace: spelt(namespace), name: name.into() }
    }

    /// The party with these parts. An empty partition or namespace is this one's, unless that is a wildcard.
    pub fn beside(&self, partition: &str, namespace: &str, name: &str) -> Self {
        let own_namespace = if self.namespace == WILDCARD { DEFAULT } else { &self.namespace };
        let partition = if partition.is_empty() { &self.partition } else { partition };
        Self::of(partition, if namespace.is_empty() { own_namespace } else { namespace }, name)
    }

    /// Reads `[[PARTITION/]NAMESPACE/]NAME`, or `peer:PEER/[NAMESPACE/]NAME`, or the like with `sameness-group:`. What
    /// is left out is that of `home`.
    pub fn parse(text: &str, home: &Option<Tenancy>) -> Result<Self, Refusal> {
        let after = |mark| text.strip_prefix(mark)?.split_once('/');
        let (origin, text) = match (after("peer:"), after("sameness-group:")) {
            (Some((peer, rest)), _) => (Origin::Peer(names::fold(peer)), rest),
            (_, Some((group, rest))) => (Origin::Group(names::fold(group)), rest),
            _ => (Origin::Here, text),
        };
        let (partition, namespace, name) = match Vec::from_iter(text.splitn(3, '/'))[..] {
            [partition, namespace, name] => (partition, namespace, name),
            [namespace, name] => ("", namespace, name),
            _ => ("", "", text),
        };
        let party = Self { origin, ..Self::new(home, "").beside(partition, namespace, name) };
        let mut problems = Problems::default();
        party.validate("the service", &mut problems);
        problems.into_result().map(|()| party)
    }

    /// The service that a leaf certificate's URI names, in whatever trust domain and datacenter.
    pub fn of_spiffe_id(id: &str) -> Option<Self> {
        let parts = Vec::from_iter(id.strip_prefix("spiffe://")?.split('/').skip(1));
        let (partition, namespace, name) = match parts[..] {
            ["ap", partition, "ns", namespace, "dc", _, "svc", name] => (partition, namespace, name),
            ["ns", namespace, "dc", _, "svc", name] => ("", namespace, name),
            _ => return None,
        };
        let party = Self::of(partition, namespace, &percent_decode_str(name).decode_utf8().ok()?);
        let mut problems = Problems::default();
        party.validate("the caller", &mut problems);
        problems.into_result().ok().map(|()| party).filter(|party| party.breadth() == Breadth::Service)
    }

    /// Whom an entry is for.
    pub fn destination_of(entry: &Resource) -> Self {
        let party = Self::new(&entry.tenancy, &entry.name);
        if party.name == EVERYWHERE && party.namespace == DEFAULT { party.widened(Breadth::Partition) } else { party }
    }

    /// The tenancy and the name under which this destination's entry is kept.
    pub fn entry_key(&self) -> (Option<Tenancy>, &str) {
        match self.breadth() {
            Breadth::Partition => (Scope::Partition.clip(self.tenancy().as_ref()), EVERYWHERE),
            Breadth::Service | Breadth::Namespace => (self.tenancy(), &self.name),
        }
    }

    /// The query for this destination's entry.
    pub fn entry_query(&self) -> Query {
        let (tenancy, name) = self.entry_key();
        Query { tenancy, ..Query::resource::<ServiceIntentions>(name) }
    }

    /// Its partition and namespace, as messages hold them.
    pub fn tenancy(&self) -> Option<Tenancy> {
        let (partition, namespace) = (self.partition.clone(), self.namespace.clone());
        Tenancy::canonical(Some(&Tenancy { partition, namespace, peer: self.origin.names().0.into() }))
    }

    /// How many services it stands for.
    pub fn breadth(&self) -> Breadth {
        Breadth::of(&self.namespace, &self.name)
    }

    /// The party of at least this breadth that covers it.
    pub fn widened(&self, breadth: Breadth) -> Self {
        let part = |from: Breadth, own: &str| if breadth >= from { WILDCARD } else { own }.to_owned();
        let (namespace, name) = (part(Breadth::Partition, &self.namespace), part(Breadth::Namespace, &self.name));
        Self { origin: self.origin.clone(), partition: self.partition.clone(), namespace, name }
    }

    /// The form in which letter case makes no difference.
    pub fn folded(self) -> Self {
        Self { name: names::fold(&self.name), ..self }
    }

    /// Whether it stands for every service that the other does.
    pub fn covers(&self, other: &Self) -> bool {
        let covers = |own: &str, other: &str| own == WILDCARD || names::same(own, other);
        (&self.origin, &self.partition) == (&other.origin, &other.partition)
            && covers(&self.namespace, &other.namespace)
            && covers(&self.name, &other.name)
    }

    /// Whether the two stand for the same services.
    pub fn is(&self, other: &Self) -> bool {
        self.covers(other) && other.covers(self)
    }

    /// Refuses an access to its intentions. A wildcard's bear on many services, so whoever reads those of any of them
    /// may read them, and writing them takes them all.
    pub fn authorize(&self, access: Access, caller: &Authorizer) -> Result<(), Refusal> {
        let tenancy = self.tenancy();
        let all = Subject::Intention.at(access).within(&tenancy);
        caller.require(match (self.name.as_str(), access) {
            (WILDCARD, Access::Read) => all.of_any(),
            (WILDCARD, _) => all,
            (service, _) => all.of(service),
        })
    }

    /// Lists what is wrong with it. Its namespace and its partition need not exist.
    pub fn validate(&self, what: &str, problems: &mut Problems) {
        let Self { origin, partition, namespace, name } = self;
        let (peer, group) = origin.names();
        problems.require(*origin == Origin::Here || Tenancy::is_name(&format!("{peer}{group}")), || {
            format!("the peer or the sameness group of {what} {name:?} must be 1 to 63 letters, digits or dashes")
        });
        problems.name(&format!("the name of {what}"), name);
        problems.require(name == WILDCARD || !name.contains(WILDCARD), || {
            format!("{what} {name:?} is partly a wildcard: use a whole name, or * alone")
        });
        problems.require(namespace != WILDCARD || name == WILDCARD, || {
            format!("{what} {name:?} cannot be in the namespace *: name a namespace, or use * for both")
        });
        let is_plain = |part: &str| part.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        let namespace = Some(("namespace", namespace)).filter(|_| namespace != WILDCARD);
        for (kind, part) in namespace.into_iter().chain([("partition", partition)]) {
            problems.require(is_plain(part) && part.len() < 64, || {
                format!("the {kind} of {what} {name:?} must be 1 to 63 letters, digits or dashes")
            });
        }
    }
}

/// The shortest text that reads back as it.
impl fmt::Display for Party {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { origin, partition, namespace, name } = self;
        match origin {
            Origin::Here => {}
            Origin::Peer(peer) => write!(f, "peer:{peer}/")?,
            Origin::Group(group) => write!(f, "sameness-group:{group}/")?,
        }
        if partition != DEFAULT || name.contains('/') {
            write!(f, "{partition}/{namespace}/")?;
        } else if namespace != DEFAULT {
            write!(f, "{namespace}/")?;
        }
        f.write_str(name)
    }
}

impl IntentionSource {
    /// Whom it is about, once it is stored.
    pub fn party(&self) -> Party {
        let origin = Origin::of(&self.peer, &self.sameness_group);
        Party { origin, ..Party::of(&self.partition, &self.namespace, &self.name) }
    }

    /// How many services it is about.
    pub fn breadth(&self) -> Breadth {
        Breadth::of(&self.namespace, &self.name)
    }
}
