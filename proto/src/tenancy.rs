//! Where things live: a namespace, in a partition.
//!
//! An empty name is the default one to the store. In what a user wrote it is *unsaid*, and an edge fills it in.

use crate::{
    Op, Problems, Query, Refusal, Tenancy,
    names::{DEFAULT, fold, same},
    op, query,
};

/// A name is one DNS label.
const LONGEST_NAME: usize = 63;

/// How much of a tenancy counts. Each lies within the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// None of it.
    Cluster,
    /// The partition.
    Partition,
    /// The partition and the namespace.
    Namespace,
}

impl Scope {
    /// The canonical form of a tenancy, without what does not count.
    pub fn clip(self, tenancy: Option<&Tenancy>) -> Option<Tenancy> {
        let mut tenancy = Tenancy::canonical(tenancy).filter(|_| self > Self::Cluster)?;
        if self == Self::Partition {
            tenancy.namespace.clear();
        }
        Tenancy::canonical(Some(&tenancy))
    }
}

impl Tenancy {
    /// These names as they were written, or `None` if both are empty.
    pub fn written(partition: &str, namespace: &str) -> Option<Self> {
        let tenancy = Self { partition: partition.into(), namespace: namespace.into(), peer: String::new() };
        Some(tenancy).filter(|tenancy| *tenancy != Self::default())
    }

    /// The one form that keys hold: folded, with `default` left empty.
    pub fn folded(tenancy: Option<&Self>) -> Self {
        tenancy.map_or_else(Self::default, |tenancy| Self {
            partition: folded_name(&tenancy.partition),
            namespace: folded_name(&tenancy.namespace),
            peer: fold(&tenancy.peer),
        })
    }

    /// The folded form as messages hold it: absent for the default tenancy.
    pub fn canonical(tenancy: Option<&Self>) -> Option<Self> {
        Some(Self::folded(tenancy)).filter(|tenancy| *tenancy != Self::default())
    }

    /// The form in which nothing is unsaid, so that no edge fills anything in.
    pub fn spelt_out(tenancy: Option<&Self>) -> Option<Self> {
        let folded = Self::folded(tenancy);
        Some(Self { partition: folded.partition_name().into(), namespace: folded.namespace_name().into(), ..folded })
    }

    /// What was `written`, with the names that it leaves unsaid taken from `home`.
    ///
    /// `default` stays spelt out where `home` has another name, so filling in the result again changes nothing.
    pub fn filled(written: Option<&Self>, home: Option<&Self>) -> Option<Self> {
        let Some(written) = written else { return Self::canonical(home) };
        let name = |written: &str, home: String| match folded_name(written) {
            _ if written.is_empty() => home,
            name if name.is_empty() && !home.is_empty() => DEFAULT.into(),
            name => name,
        };
        let home = Self::folded(home);
        let (partition, namespace) =
            (name(&written.partition, home.partition), name(&written.namespace, home.namespace));
        Some(Self { partition, namespace, peer: fold(&written.peer) }).filter(|tenancy| *tenancy != Self::default())
    }

    /// What `written` says, and else what `outer` says, of two that a user wrote one inside the other.
    pub fn inheriting(written: Option<Self>, outer: Option<&Self>) -> Option<Self> {
        let (Some(mut written), Some(outer)) = (written.clone(), outer) else { return written.or(outer.cloned()) };
        for (name, outer) in [(&mut written.partition, &outer.partition), (&mut written.namespace, &outer.namespace)] {
            if name.is_empty() {
                name.clone_from(outer);
            }
        }
        Some(written)
    }

    /// The same names, as this peer exports them or, with the empty name, as this cluster has them.
    pub fn of_peer(tenancy: &Option<Self>, peer: &str) -> Option<Self> {
        let tenancy = Self { peer: fold(peer), ..tenancy.clone().unwrap_or_default() };
        Some(tenancy).filter(|tenancy| *tenancy != Self::default())
    }

    /// The peer that a tenancy is imported from, if any.
    pub fn peer_in(tenancy: &Option<Self>) -> Option<&str> {
        tenancy.as_ref().map(|tenancy| tenancy.peer.as_str()).filter(|peer| !peer.is_empty())
    }

    /// The partition of a tenancy, with no namespace and no peer, in canonical form.
    pub fn partition_in(tenancy: &Option<Self>) -> Option<Self> {
        Self::canonical(Self::written(&tenancy.as_ref()?.partition, "").as_ref())
    }

    /// The namespace, spelt out.
    pub fn namespace_name(&self) -> &str {
        if self.namespace.is_empty() { DEFAULT } else { &self.namespace }
    }

    /// The partition, spelt out.
    pub fn partition_name(&self) -> &str {
        if self.partition.is_empty() { DEFAULT } else { &self.partition }
    }

    /// Whether a namespace or a partition may have this name.
    pub fn is_name(name: &str) -> bool {
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        is_plain && (1..=LONGEST_NAME).contains(&name.len()) && !name.starts_with('-') && !name.ends_with('-')
    }

    /// Refuses a name that no namespace, partition or peer can have. `what` is one of those words.
    pub fn require_name(what: &str, name: &str) -> Result<(), Refusal> {
        if Self::is_name(name) {
            return Ok(());
        }
        let name = &name[..name.floor_char_boundary(2 * LONGEST_NAME)];
        Err(Refusal::invalid(format!(
            "the {what} {name:?} must be 1 to {LONGEST_NAME} letters and digits, with dashes between them"
        )))
    }
}

fn folded_name(name: &str) -> String {
    if same(name, DEFAULT) { String::new() } else { fold(name) }
}

impl Problems {
    /// Requires names that a partition and a namespace could have. Only the store knows whether they exist.
    pub fn tenancy(&mut self, tenancy: Option<&Tenancy>) {
        self.tenancy_or_peer(tenancy);
        let peer = tenancy.map_or("", |tenancy| &tenancy.peer);
        self.require(peer.is_empty(), || format!("nothing can be put in the peer {peer:?}, which only exports"));
    }

    /// The same, where a peer may be named too.
    pub fn tenancy_or_peer(&mut self, tenancy: Option<&Tenancy>) {
        let Some(Tenancy { partition, namespace, peer }) = tenancy else { return };
        for (what, name) in [("partition", partition), ("namespace", namespace), ("peer", peer)] {
            if let (false, Err(refusal)) = (name.is_empty(), Tenancy::require_name(what, name)) {
                self.require(false, || refusal.message);
            }
        }
    }
}

impl Query {
    /// The same question about this tenancy.
    pub fn within(self, tenancy: &Option<Tenancy>) -> Self {
        Self { tenancy: self.scope().clip(tenancy.as_ref()), ..self }
    }

    /// How much of its tenancy counts. One about a partition has the rows of all its namespaces.
    ///
    /// The type of a resource may have a wider scope than this says.
    pub fn scope(&self) -> Scope {
        use query::Kind::*;
        match &self.kind {
            // A uid is unique in the whole cluster.
            Some(OwnedBy(_) | Intentions(_) | CaRoots(_) | Permissions(_) | Replicated(_)) => Scope::Cluster,
            Some(
                Nodes(_) | NodeWithId(_) | NodeContents(_) | NodeServices(_) | NodeChecks(_) | NodeSuffix(_)
                | NodeSessions(_) | AtAddress(_) | Members(_) | Events(_) | AllInstances(_) | AllChecks(_)
                | ChecksWithStatus(_) | ChecksWithNodes(_) | Sessions(_) | MeshServices(_) | MeshGateways(_)
                | Timeline(_),
            ) => Scope::Partition,
            Some(
                ServiceNames(_) | Instances(_) | ServiceChecks(_) | KvKey(_) | KvTree(_) | KvKeys(_) | Session(_)
                | Resource(_) | Resources(_) | ChainEntries(_) | VirtualIp(_) | UpstreamsOf(_) | GatewayServices(_)
                | IngressOf(_),
            )
            | None => Scope::Namespace,
        }
    }
}

impl Op {
    /// The tenancy of what it works on.
    pub fn tenancy_mut(&mut self) -> Option<&mut Option<Tenancy>> {
        Some(match self.kind.as_mut()? {
            op::Kind::Kv(op) => &mut op.entry.as_mut()?.tenancy,
            op::Kind::Node(op) => &mut op.node.as_mut()?.tenancy,
            op::Kind::Service(op) => &mut op.service.as_mut()?.tenancy,
            op::Kind::Check(op) => &mut op.check.as_mut()?.tenancy,
            op::Kind::Resource(op) => &mut op.resource.as_mut()?.tenancy,
            op::Kind::Session(op) => &mut op.session.as_mut()?.tenancy,
            op::Kind::Join(node) | op::Kind::Leave(node) => &mut node.tenancy,
            op::Kind::Fire(event) => &mut event.tenancy,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_tenancy_has_one_form() {
        assert_eq!(Tenancy::canonical(Tenancy::written("Default", "default").as_ref()), None);
    }

    #[test]
    fn only_what_is_unsaid_is_filled_in_however_often() {
        let home = Tenancy::written("east", "team");
        for (written, expected) in
            [(["", ""], ["east", "team"]), (["", "Other"], ["east", "other"]), (["Default", ""], ["default", "team"])]
        {
            let filled = Tenancy::filled(Tenancy::written(written[0], written[1]).as_ref(), home.as_ref());
            assert_eq!(filled, Tenancy::written(expected[0], expected[1]));
            assert_eq!(Tenancy::filled(filled.as_ref(), home.as_ref()), filled);
        }
        assert_eq!(Tenancy::filled(Tenancy::spelt_out(None).as_ref(), None), None);
    }

    #[test]
    fn a_name_is_one_dns_label() {
        assert!(["a", "Team-1", &"a".repeat(63)].into_iter().all(Tenancy::is_name));
        assert!(!["", "*", "-a", "a-", "a.b", "a/b", "a_b", "é", &"a".repeat(64)].into_iter().any(Tenancy::is_name));
    }
}
