//! Each token's grant, worked out when it is first needed.
//!
//! A token's cell is replaced whenever anything that it rests on changes, so copies of the store share a cell only
//! while they would fill it alike.

use std::{
    cell::LazyCell,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use imbl::OrdMap;
use legation_proto::{
    AclMode, Bearer, Node, Permissions, Resource, ResourceType, Resources, Scope, ServiceName, Tenancy,
    acl::{ANONYMOUS_ID, Authorizer},
};
use legation_resources::{
    acl::{Mode, Policy, Resolved, Role, Token, alias_of, resolve},
    discovery::PreparedQuery,
    mesh::ComputedExports,
};

use crate::{
    Grant, Store,
    grant::Holder,
    key::{Key, Space},
    record::Record,
};

#[derive(Clone, Default)]
pub(crate) struct Grants {
    /// The mode, and when it was set. ACLs are off until it is.
    mode: Option<(AclMode, u64)>,
    /// By the digest of the secret. The empty one is the anonymous token's or, with ACLs off, everyone's.
    cells: OrdMap<Bytes, Arc<OnceLock<Arc<Grant>>>>,
}

/// Some of those who hold a [`Grant`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Regrant {
    /// This one or, for a node, each that has its name.
    Of(Bearer),
    /// Those who run a prepared query.
    PreparedQueries,
    /// All of them.
    Everyone,
}

/// Whose grants may change as one record replaces another.
pub(crate) fn regrant(old: Option<&Record>, new: Option<&Record>) -> Option<Regrant> {
    match (old.or(new)?, old.and(new)) {
        (Record::Node(old), Some(Record::Node(new))) if old.id == new.id => None,
        (Record::Node(node), _) => Some(Regrant::Of(Bearer::node(&node.name, ""))),
        (Record::Resource(resource), _) => match resource.type_name.as_str() {
            // A local token asks other datacenters as this one.
            Token::TYPE_NAME if resource.name == ANONYMOUS_ID && old.and(new).is_some() => Some(Regrant::Everyone),
            Token::TYPE_NAME => Some(Regrant::Of(Bearer { token_digest: digest_of(resource), ..Bearer::default() })),
            PreparedQuery::TYPE_NAME => Some(Regrant::PreparedQueries),
            Mode::TYPE_NAME => Some(Regrant::Everyone),
            // No token can link a policy or a role that is new.
            Policy::TYPE_NAME | Role::TYPE_NAME => old.map(|_| Regrant::Everyone),
            _ => None,
        },
        _ => None,
    }
}

fn digest_of(token: &Resource) -> Bytes {
    let alias = token.alias.as_deref().filter(|_| token.name != ANONYMOUS_ID);
    alias.and_then(|alias| hex::decode(alias).ok()).unwrap_or_default().into()
}

impl Grants {
    pub(super) fn acl_mode(&self) -> Option<AclMode> {
        self.mode.map(|(mode, _)| mode)
    }

    pub(super) fn replace(&mut self, old: Option<&Record>, new: Option<&Record>) {
        let Some(Record::Resource(resource)) = new.or(old) else { return };
        if let Some(mode) = resource.data_as::<Mode>() {
            self.mode = new.map(|_| (mode.mode(), resource.modify_index));
        }
        match regrant(old, new) {
            Some(Regrant::Of(bearer)) if new.is_some() => _ = self.cells.insert(bearer.token_digest, Arc::default()),
            Some(Regrant::Of(bearer)) => _ = self.cells.remove(&bearer.token_digest),
            Some(Regrant::Everyone) => self.forget(),
            Some(Regrant::PreparedQueries) | None => {}
        }
    }

    /// The same, for tables that have all been written at this index.
    pub(super) fn restamp(&mut self, index: u64) {
        self.mode = self.mode.map(|(mode, _)| (mode, index));
        self.forget();
    }

    fn forget(&mut self) {
        self.cells = self.cells.keys().map(|digest| (digest.clone(), Arc::<OnceLock<_>>::default())).collect();
    }
}

impl Store {
    /// The ACL mode, once a server has set it.
    pub fn acl_mode(&self) -> Option<AclMode> {
        self.tables.grants.acl_mode()
    }

    /// What a caller may do.
    pub fn grant(&self, bearer: &Bearer) -> Arc<Grant> {
        let (mode, index) = self.mode_since();
        let is_here = bearer.datacenter.is_empty();
        if bearer.server {
            return Arc::new(Grant::SERVERS);
        }
        // Elsewhere a node's certificate counts for nothing, and it asks as the anonymous token.
        if mode != AclMode::Off && !bearer.node.is_empty() && is_here {
            let (name, partition) = (bearer.node.clone(), Scope::Partition.clip(bearer.tenancy.as_deref()));
            let holder = self.tables.get::<Node>(&Key::of_node(Space::Node, &partition, &name));
            let is_own = holder.is_none_or(|holder| holder.id == bearer.node_id);
            return Arc::new(Grant { index, holder: Holder::Node { name, partition, is_own } });
        }
        if mode != AclMode::Off && !bearer.prepared_query.is_empty() {
            return Arc::new(self.grant_of_prepared(bearer));
        }
        let work_out = || {
            Arc::new(match self.resolve(bearer) {
                Some(it) => Grant { index: it.index, holder: Holder::Token(Authorizer::new(&it.permissions)) },
                None => Grant { index, holder: Holder::Unknown },
            })
        };
        let digest = if mode == AclMode::Off { &[][..] } else { &bearer.token_digest };
        let cell = self.tables.grants.cells.get(digest).filter(|_| is_here);
        cell.map_or_else(work_out, |cell| cell.get_or_init(work_out).clone())
    }

    /// A token's rules, for a dataplane to guard its own doors with.
    pub fn permissions(&self, bearer: &Bearer) -> Option<Permissions> {
        self.resolve(bearer).map(|resolved| resolved.permissions)
    }

    fn mode_since(&self) -> (AclMode, u64) {
        self.tables.grants.mode.unwrap_or((AclMode::Off, 0))
    }

    /// Whether the bearer's token is known only in this datacenter.
    pub fn is_local_token(&self, bearer: &Bearer) -> bool {
        let found = self.find(Token::TYPE_NAME, &None, &alias_of(&bearer.token_digest));
        found
            .filter(|_| !bearer.token_digest.is_empty())
            .and_then(Resource::data_as::<Token>)
            .is_some_and(|it| it.local)
    }

    fn resolve(&self, bearer @ Bearer { token_digest, datacenter, .. }: &Bearer) -> Option<Resolved> {
        let (mode, index) = self.mode_since();
        let is_anonymous = token_digest.is_empty() || !datacenter.is_empty() && self.is_local_token(bearer);
        let name = if is_anonymous { ANONYMOUS_ID.into() } else { alias_of(token_digest) };
        let Some(token) = self.find(Token::TYPE_NAME, &None, &name).filter(|_| mode != AclMode::Off) else {
            let permissions = Permissions { mode: mode.into(), ..Permissions::default() };
            return (mode == AclMode::Off || is_anonymous).then_some(Resolved { permissions, index });
        };
        let own = self.ca().map_or("", |(roots, _)| &roots.datacenter);
        let mut resolved = resolve(token, mode, if datacenter.is_empty() { own } else { datacenter }, self);
        if datacenter.is_empty() {
            resolved.permissions.imported = self.imported_by(&resolved.permissions);
        }
        Some(Resolved { index: resolved.index.max(index), ..resolved })
    }

    /// What other partitions export to those in which a token runs a service.
    fn imported_by(&self, permissions: &Permissions) -> Vec<ServiceName> {
        let (token, mut imported) = (LazyCell::new(|| Authorizer::new(permissions)), Vec::new());
        for partition in self.partitions() {
            let exports = ComputedExports::of(&partition, self).exports.into_iter();
            let is_its = |consumer: &String| token.runs_a_service_in(&Tenancy::written(consumer, ""));
            let offered = exports.filter(|export| export.partitions.iter().any(is_its));
            imported
                .extend(offered.map(|export| ServiceName { tenancy: export.tenancy(&partition), name: export.name }));
        }
        imported
    }
}
