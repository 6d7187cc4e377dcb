//! What someone who runs a prepared query may learn: that query, and what its token finds of its service.

use std::sync::Arc;

use legation_proto::{Bearer, Query, Resource, ResourceType, Row, RowType, query::Kind};
use legation_resources::discovery::{PreparedQuery, find, resolve};
use prost::Message;

use super::{Grant, Holder, Shown};
use crate::{Store, key::Key};

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Prepared {
    /// The uid of the query that the name means, if any does.
    uid: Option<String>,
    lent: Option<Lent>,
}

#[derive(Debug, PartialEq, Eq)]
struct Lent {
    token: Bearer,
    grant: Arc<Grant>,
    /// The caller may choose between the service's instances and its proxies.
    queries: Vec<Query>,
}

impl Store {
    pub(crate) fn grant_of_prepared(&self, bearer: &Bearer) -> Grant {
        let (tenancy, name) = (&bearer.tenancy.as_deref().cloned(), &bearer.prepared_query);
        let all = Query::resources::<PreparedQuery>().within(tenancy);
        let found = find(self.tables.listed::<Resource>(Key::query(&all)).map(|stored| &**stored), name);
        let query = resolve(found.into_iter(), name).ok().map(|resolved| resolved.query);
        let lent = query.filter(|query| !query.token.is_empty()).map(|query| {
            let token = Bearer::token(&query.token);
            let stops = [false, true].map(|mesh| PreparedQuery { mesh, ..query.clone() }.stops(&[]));
            let queries = stops.into_iter().flatten().map(|stop| stop.candidates).collect();
            Lent {
                grant: self.grant(&Bearer { datacenter: bearer.datacenter.clone(), ..token.clone() }),
                token,
                queries,
            }
        });
        let index = self.index_of(&all).max(lent.as_ref().map_or(0, |lent| lent.grant.index));
        Grant {
            index,
            holder: Holder::Prepared(Box::new(Prepared { uid: found.map(|found| found.uid.clone()), lent })),
        }
    }
}

impl Prepared {
    pub(super) fn is_list(query: &Query) -> bool {
        matches!(&query.kind, Some(Kind::Resources(type_name)) if type_name == PreparedQuery::TYPE_NAME)
    }

    /// The grant of its token, for a query that the token is lent for.
    pub(super) fn lent_for(&self, query: &Query) -> Option<&Grant> {
        self.lent.as_ref().filter(|lent| lent.queries.contains(query)).map(|lent| &*lent.grant)
    }

    pub(super) fn shows_in(&self, query: &Query, row: &Row) -> Shown {
        if let Some(grant) = self.lent_for(query) {
            return grant.shows_in(query, row);
        }
        let own = Resource::in_row(row).filter(|resource| Some(&resource.uid) == self.uid.as_ref());
        let Some((resource, mut data)) = own.zip(own.and_then(Resource::data_as::<PreparedQuery>)) else {
            return Shown::Hidden;
        };
        data.hide_token();
        Shown::Redacted(Resource { data: data.encode_to_vec().into(), ..resource.clone() }.into())
    }
}

impl Grant {
    /// Whether it is a prepared query's that runs with this token.
    pub fn is_lent_by(&self, token: &Bearer) -> bool {
        matches!(&self.holder, Holder::Prepared(it) if it.lent.as_ref().is_some_and(|lent| lent.token == *token))
    }
}
