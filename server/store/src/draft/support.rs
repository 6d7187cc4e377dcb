//! Keeps the entries that others rest on: a service's protocol, the providers of JWTs, and sameness groups.

use legation_proto::{Query, Refusal, Resource, ResourceType, Scope, query::Kind};
use legation_resources::mesh::{
    IngressGateway, JwtProvider, ProxyDefaults, SamenessGroup, ServiceDefaults, ServiceIntentions,
};

use super::Draft;
use crate::{key::Key, tables::gateways};

impl Draft {
    /// Refuses the writes so far if they leave some of an intention, or of an ingress gateway, without effect.
    pub(crate) fn check_support(&self) -> Result<(), Refusal> {
        self.changed.keys().try_for_each(|query| self.check_intentions(query).and_then(|()| self.check_ingress(query)))
    }

    fn check_intentions(&self, Query { tenancy, kind }: &Query) -> Result<(), Refusal> {
        let check = |entry: &Resource| {
            entry.data_as::<ServiceIntentions>().map_or(Ok(()), |data| data.require_support(entry, self))
        };
        let shared = [ProxyDefaults::TYPE_NAME, JwtProvider::TYPE_NAME, SamenessGroup::TYPE_NAME];
        match kind {
            Some(Kind::Resource(one))
                if [ServiceIntentions::TYPE_NAME, ServiceDefaults::TYPE_NAME].contains(&one.type_name.as_str()) =>
            {
                self.tables.resource(ServiceIntentions::TYPE_NAME, tenancy, &one.name).map_or(Ok(()), check)
            }
            Some(Kind::Resources(type_name)) if shared.contains(&type_name.as_str()) => {
                let all = self.tables.listed::<Resource>(Key::query(&Query::intentions()));
                all.filter(|entry| Scope::Partition.clip(entry.tenancy.as_ref()) == *tenancy)
                    .try_for_each(|entry| check(entry))
            }
            _ => Ok(()),
        }
    }

    fn check_ingress(&self, Query { tenancy, kind }: &Query) -> Result<(), Refusal> {
        let read = [IngressGateway::TYPE_NAME, ServiceDefaults::TYPE_NAME, ProxyDefaults::TYPE_NAME];
        if !matches!(kind, Some(Kind::Resources(type_name)) if read.contains(&type_name.as_str())) {
            return Ok(());
        }
        self.tables.listed::<Resource>(gateways::entries_in(tenancy)).try_for_each(|entry| {
            entry.data_as::<IngressGateway>().map_or(Ok(()), |data| data.require_support(entry, self))
        })
    }
}
