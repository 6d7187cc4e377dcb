//! What a caller may do in one state of the store.
//!
//! Every match on a query or a row here, and on an operation in `ops`, is exhaustive: a new one does not compile until
//! it says what it requires.

mod prepared;

use legation_proto::{
    Access, Check, Node, Query, Refusal, Resource, ResourceType, Row, Service, Subject, Tenancy, Transition,
    TransitionKind,
    acl::{Authorizer, Permission, unknown_token},
    query, row,
};
use legation_resources::{
    federation::FederationState,
    hooks_of,
    mesh::{ServiceDefaults, chain::SHARED_ENTRIES, intentions},
};
use prost::Message;

use self::prepared::Prepared;

/// What a caller may do.
#[derive(Debug, PartialEq, Eq)]
pub struct Grant {
    /// When it last changed.
    pub(crate) index: u64,
    pub(crate) holder: Holder,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Holder {
    /// The servers themselves.
    Servers,
    /// A token or, with ACLs off, anyone.
    Token(Authorizer),
    /// A token that does not exist.
    Unknown,
    /// A dataplane, with its node's folded name and partition. The node is not its own while another has that name.
    Node { name: String, partition: Option<Tenancy>, is_own: bool },
    /// Whoever runs a prepared query.
    Prepared(Box<Prepared>),
}

/// How much of a row a caller sees.
#[derive(Debug, PartialEq)]
pub enum Shown {
    /// All of it.
    Whole,
    /// This in its place.
    Redacted(Row),
    /// Not even that it exists.
    Hidden,
}

impl Grant {
    pub(crate) const SERVERS: Self = Self { index: 0, holder: Holder::Servers };

    /// The token's rules, if it is a token's.
    pub fn authorizer(&self) -> Option<&Authorizer> {
        if let Holder::Token(authorizer) = &self.holder { Some(authorizer) } else { None }
    }

    /// Whether it has every permission. A resource's hook may still refuse it.
    pub fn is_unrestricted(&self) -> bool {
        self.holder == Holder::Servers || self.authorizer().is_some_and(Authorizer::is_unrestricted)
    }

    /// Refuses a token that does not exist at this time.
    pub fn require_valid(&self, unix_millis: u64) -> Result<(), Refusal> {
        match &self.holder {
            Holder::Token(authorizer) => authorizer.require_unexpired(unix_millis),
            Holder::Unknown => Err(unknown_token()),
            Holder::Servers | Holder::Node { .. } | Holder::Prepared(_) => Ok(()),
        }
    }

    /// Refuses what it does not allow, and names the permission that is missing.
    pub fn require(&self, permission: Permission) -> Result<(), Refusal> {
        match &self.holder {
            Holder::Node { name, partition, is_own: true } if permission.is_for(Subject::Node, name, partition) => {
                Ok(())
            }
            _ => self.ask(&permission, |authorizer| authorizer.require(permission)),
        }
    }

    /// Puts a question that only a token's rules can answer.
    pub(crate) fn ask(
        &self,
        what: &dyn std::fmt::Display,
        question: impl FnOnce(&Authorizer) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        match &self.holder {
            Holder::Servers => Ok(()),
            Holder::Token(authorizer) => question(authorizer),
            Holder::Unknown => Err(unknown_token()),
            Holder::Prepared(_) => {
                Err(Refusal::denied(format!("Permission denied: a prepared query gives no permission for {what}")))
            }
            Holder::Node { name, .. } => Err(Refusal::denied(format!(
                "Permission denied: the certificate of the node {name:?} gives no permission for {what}: that takes a token"
            ))),
        }
    }

    /// Refuses a query outright. One that is allowed still has only the rows that [`Self::shows`] lets through.
    pub fn may_ask(&self, query: &Query) -> Result<(), Refusal> {
        use query::Kind::*;
        let (Some(kind), tenancy) = (&query.kind, &query.tenancy) else { return Ok(()) };
        match (&self.holder, kind) {
            (Holder::Node { name, partition, .. }, NodeContents(node)) if name == node && partition == tenancy => {
                return Ok(());
            }
            (Holder::Node { partition, .. }, Events(_)) if partition == tenancy => return Ok(()),
            (Holder::Node { .. }, CaRoots(_)) => return Ok(()),
            (Holder::Node { .. }, Resources(type_name)) if type_name == FederationState::TYPE_NAME => return Ok(()),
            (Holder::Prepared(_), _) if Prepared::is_list(query) => return Ok(()),
            (Holder::Prepared(prepared), _) if let Some(lent) = prepared.lent_for(query) => return lent.may_ask(query),
            _ => {}
        }
        self.ask(&"this query", |caller| match kind {
            KvKey(key) => caller.require(Subject::Key.read().of(key).within(tenancy)),
            Resource(one) => may_read_named(caller, tenancy, &one.type_name, &one.name),
            Replicated(_) => {
                Err(Refusal::denied("Permission denied: only a server may ask for all that is replicated"))
            }
            ChainEntries(service) | GatewayServices(service) => {
                caller.require(Subject::Service.read().of(service).within(tenancy))
            }
            Intentions(_) => Ok(()),
            // The answer tells of intentions, so it is for the service itself.
            UpstreamsOf(service) => caller.require(Subject::Service.write().of(service).within(tenancy)),
            VirtualIp(_) | MeshServices(_) | IngressOf(_) | MeshGateways(_) => Ok(()),
            Resources(type_name) => hooks_of(type_name)?.authorize_list(tenancy, caller),
            Nodes(_) | NodeWithId(_) | NodeContents(_) | NodeServices(_) | NodeChecks(_) | NodeSuffix(_)
            | AtAddress(_) | Members(_) | ServiceNames(_) | Instances(_) | AllInstances(_) | ServiceChecks(_)
            | AllChecks(_) | ChecksWithStatus(_) | ChecksWithNodes(_) | KvTree(_) | KvKeys(_) | Session(_)
            | Sessions(_) | NodeSessions(_) | OwnedBy(_) | Events(_) | Timeline(_) | CaRoots(_) | Permissions(_) => {
                Ok(())
            }
        })
    }

    /// The least index of its answer to a query: a change of permissions is a change of the answer.
    ///
    /// One key's answer is all or nothing, and clients take its index for the key's own.
    pub fn index_for(&self, query: &Query) -> u64 {
        match (&self.holder, &query.kind) {
            (_, Some(query::Kind::KvKey(_) | query::Kind::CaRoots(_))) => 0,
            // The list's own index covers which of them a name means.
            (Holder::Prepared(_), _) if Prepared::is_list(query) => 0,
            _ => self.index,
        }
    }

    /// Whether every row of a query that it may ask is shown whole, so that none need be looked at.
    pub fn sees_all(&self, query: &Query) -> bool {
        use query::Kind::{CaRoots, KvKey, NodeContents, OwnedBy, Permissions, Resource, Resources};
        match (&self.holder, &query.kind) {
            (_, Some(KvKey(_) | CaRoots(_) | Permissions(_))) => true,
            (Holder::Servers, _) => true,
            (Holder::Node { .. }, Some(Resources(type_name))) => type_name == FederationState::TYPE_NAME,
            (_, Some(Resource(_) | Resources(_) | OwnedBy(_))) => false,
            (Holder::Node { is_own, .. }, kind) => *is_own || !matches!(kind, Some(NodeContents(_))),
            _ => self.is_unrestricted(),
        }
    }

    /// How much it sees of a row.
    pub fn shows(&self, row: &Row) -> Shown {
        let Some(kind) = &row.kind else { return Shown::Hidden };
        let Some(caller) = self.authorizer() else {
            return if self.holder == Holder::Servers { Shown::Whole } else { Shown::Hidden };
        };
        let reads = |subject: Subject, name, tenancy| caller.allows(subject.read().of(name).within(tenancy));
        let node = |node: &Node| caller.allows(Subject::Node.read().of(&node.name).within(&node.tenancy));
        let is_shown = match kind {
            row::Kind::Node(row) => node(row),
            row::Kind::Membership(row) => row.node.as_ref().is_some_and(node),
            row::Kind::Service(service) => reads_service(caller, service),
            row::Kind::Check(check) => reads_check(caller, check),
            row::Kind::Instance(instance) => match &instance.service {
                Some(service) => reads_service(caller, service),
                None => instance.checks.iter().all(|check| reads_check(caller, check)),
            },
            row::Kind::ServiceSummary(summary) => reads(Subject::Service, &summary.name, &summary.tenancy),
            row::Kind::VirtualIp(ip) => reads(Subject::Service, &ip.service, &ip.tenancy),
            row::Kind::GatewayService(link) => reads(Subject::Service, &link.service, &link.tenancy),
            row::Kind::KvEntry(entry) => reads(Subject::Key, &entry.key, &entry.tenancy),
            row::Kind::Session(session) => reads(Subject::Session, &session.node, &session.tenancy),
            row::Kind::Event(event) => reads(Subject::Event, &event.name, &event.tenancy),
            row::Kind::Transition(transition) => reads_transition(caller, transition),
            row::Kind::Resource(resource) => return shows_resource(caller, resource),
            row::Kind::CaRoots(_) | row::Kind::Permissions(_) => true,
        };
        if is_shown { Shown::Whole } else { Shown::Hidden }
    }

    /// The same for a row of this query. To find a service's proxies is to find the service.
    pub fn shows_in(&self, query: &Query, row: &Row) -> Shown {
        if let Holder::Prepared(prepared) = &self.holder {
            return prepared.shows_in(query, row);
        }
        match (&query.kind, self.authorizer()) {
            (Some(query::Kind::Instances(of)), Some(caller))
                if of.mesh && !caller.allows(Subject::Service.read().of(&of.service).within(&query.tenancy)) =>
            {
                Shown::Hidden
            }
            (Some(query::Kind::Instances(of)), Some(caller)) if caller.imports(query.tenancy.as_ref(), &of.service) => {
                Shown::Whole
            }
            (Some(query::Kind::IngressOf(service)), Some(caller))
                if !caller.allows(Subject::Service.read().of(service).within(&query.tenancy)) =>
            {
                Shown::Hidden
            }
            // Whoever has calls that go through them must find them, in whatever namespace they are.
            (Some(query::Kind::MeshGateways(_)), Some(caller))
                if caller.runs_a_service_in(&query.tenancy) || caller.imports_from(&query.tenancy) =>
            {
                Shown::Whole
            }
            (Some(query::Kind::ChainEntries(_)), Some(caller)) => shows_in_chain(caller, row),
            (Some(query::Kind::Intentions(_)), Some(caller)) => match (self.shows(row), &row.kind) {
                (Shown::Hidden, Some(row::Kind::Resource(entry))) => intentions::seen_from_sources(entry, caller)
                    .map_or(Shown::Hidden, |seen| Shown::Redacted(seen.into())),
                (shown, _) => shown,
            },
            _ => self.shows(row),
        }
    }
}

fn reads_service(caller: &Authorizer, Service { tenancy, node, name, .. }: &Service) -> bool {
    caller.allows(Subject::Node.read().of(node).within(tenancy))
        && caller.allows(Subject::Service.read().of(name).within(tenancy))
}

fn reads_check(caller: &Authorizer, Check { tenancy, node, service_name, .. }: &Check) -> bool {
    reads_on_node(caller, tenancy, node, service_name)
}

/// Whoever may read a thing may read its history.
fn reads_transition(caller: &Authorizer, transition: &Transition) -> bool {
    let Transition { tenancy, node, service_name, type_name, name, .. } = transition;
    match transition.kind() {
        TransitionKind::Health | TransitionKind::Service | TransitionKind::Node => {
            reads_on_node(caller, tenancy, node, service_name)
        }
        TransitionKind::Config => may_read_named(caller, tenancy, type_name, name).is_ok(),
        TransitionKind::Unknown => false,
    }
}

fn may_read_named(caller: &Authorizer, tenancy: &Option<Tenancy>, type_name: &str, name: &str) -> Result<(), Refusal> {
    let named =
        Resource { tenancy: tenancy.clone(), type_name: type_name.into(), name: name.into(), ..Resource::default() };
    hooks_of(type_name)?.authorize_name(&named, Access::Read, caller)
}

/// With no service, it is about the node alone.
fn reads_on_node(caller: &Authorizer, tenancy: &Option<Tenancy>, node: &str, service_name: &str) -> bool {
    caller.allows(Subject::Node.read().of(node).within(tenancy))
        && (service_name.is_empty() || caller.allows(Subject::Service.read().of(service_name).within(tenancy)))
}

/// Whoever may read a service learns where its calls go, and of the services there only what it takes to call them.
fn shows_in_chain(caller: &Authorizer, row: &Row) -> Shown {
    let Some(row::Kind::Resource(entry)) = &row.kind else { return Shown::Hidden };
    let is_shared = SHARED_ENTRIES.contains(&entry.type_name.as_str());
    if is_shared || caller.allows(Subject::Service.read().of(&entry.name).within(&entry.tenancy)) {
        return Shown::Whole;
    }
    let data = entry.data_as::<ServiceDefaults>().map(|defaults| defaults.for_callers().encode_to_vec().into());
    let data = data.unwrap_or_else(|| entry.data.clone());
    let (metadata, status) = Default::default();
    Shown::Redacted(Resource { data, metadata, status, ..Resource::clone(entry) }.into())
}

fn shows_resource(caller: &Authorizer, resource: &Resource) -> Shown {
    match hooks_of(&resource.type_name) {
        Ok(hooks) if hooks.authorize(resource, Access::Read, caller).is_ok() => {
            hooks.redacted(resource, caller).map_or(Shown::Whole, |redacted| Shown::Redacted(redacted.into()))
        }
        _ => Shown::Hidden,
    }
}
