//! The namespace and the partition that a request is about.
//!
//! Every query and operation that a handler sends is placed here, so a route need do nothing to be tenant-aware. What a
//! body names wins, then a parameter, then a header, and then the dataplane's own partition.

use std::borrow::Cow;

use legation_proto::{Change, Op, Query, Tenancy, names::WILDCARD, query::Kind};
use legation_resources::hooks_of;

use super::{
    error::{Error, Result},
    request::Request,
};

impl Request {
    /// The tenancy that the request is about, in canonical form. Its namespace may be `*`.
    pub(super) fn tenancy(&self) -> Option<Tenancy> {
        self.tenancy_for(&None)
    }

    /// The same, for a part of the body that may name its own.
    pub(super) fn tenancy_for(&self, written: &Option<Tenancy>) -> Option<Tenancy> {
        let named = Tenancy::inheriting(written.clone(), self.named_tenancy.as_ref());
        Tenancy::canonical(Tenancy::filled(named.as_ref(), self.context.local.node().tenancy.as_ref()).as_ref())
    }

    /// The same, where there must be one namespace.
    pub(super) fn one_tenancy(&self, written: &Option<Tenancy>) -> Result<Option<Tenancy>> {
        one(self.tenancy_for(written))
    }

    /// The same, for what is on this node.
    pub(super) fn own_tenancy(&self) -> Result<Option<Tenancy>> {
        self.context.local.require_own_partition(&self.named_tenancy)?;
        self.one_tenancy(&None)
    }

    /// Which namespaces of this node a list should show.
    pub(super) fn own_namespaces(&self) -> Result<Namespaces> {
        self.context.local.require_own_partition(&self.named_tenancy)?;
        Ok(self.namespaces())
    }

    /// Which rows to show of a query that has those of every namespace.
    pub(super) fn namespaces(&self) -> Namespaces {
        Namespaces(self.tenancy().unwrap_or_default().namespace)
    }

    /// The query, in the request's tenancy unless it names its own. One about the catalog may be about a `?peer`'s.
    pub(super) fn placed(&self, mut query: Query) -> Result<Query> {
        let mut tenancy = self.tenancy_for(&query.tenancy.take());
        if let Some(peer) = query.is_of_catalog().then(|| self.params.text("peer")).flatten() {
            tenancy = Tenancy::require_name("peer", peer).map(|()| Tenancy::of_peer(&tenancy, peer))?;
        }
        let Some(tenancy) = tenancy else { return Ok(query) };
        let scope = match &query.kind {
            Some(Kind::Resources(type_name)) => hooks_of(type_name)?.scope(),
            Some(Kind::Resource(one)) => hooks_of(&one.type_name)?.scope(),
            _ => query.scope(),
        };
        Ok(Query { tenancy: one(scope.clip(Some(&tenancy)))?, ..query })
    }

    /// The same for each operation of a change.
    pub(super) fn place(&self, change: &mut Change) -> Result<()> {
        if let Some(peer) = self.params.text("peer") {
            return Err(Error::invalid(format!(
                "?peer is for reading what {peer:?} exports, which cannot be changed here"
            )));
        }
        for tenancy in change.ops.iter_mut().filter_map(Op::tenancy_mut) {
            *tenancy = self.one_tenancy(tenancy)?;
        }
        Ok(())
    }
}

fn one(tenancy: Option<Tenancy>) -> Result<Option<Tenancy>> {
    if tenancy.as_ref().is_some_and(|tenancy| tenancy.namespace == WILDCARD) {
        return Err(Error::invalid("?ns=* is not supported on this route: name one namespace"));
    }
    Ok(tenancy)
}

/// One namespace, or with `?ns=*` all of them.
pub(super) struct Namespaces(String);

impl Namespaces {
    pub(super) fn are_all(&self) -> bool {
        self.0 == WILDCARD
    }

    pub(super) fn include(&self, tenancy: &Option<Tenancy>) -> bool {
        self.are_all() || tenancy.as_ref().map_or("", |tenancy| &tenancy.namespace) == self.0
    }

    /// The key of a service or a check in a map, where the ids of several namespaces must be told apart.
    pub(super) fn map_key<'a>(&self, tenancy: &Option<Tenancy>, id: &'a str) -> Cow<'a, str> {
        if self.are_all() { legation_local::qualified(tenancy, id).into() } else { id.into() }
    }
}
