//! What a join reads from.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use legation_proto::{Query, Refusal, Resource, ResourceType, Tenancy, names};
use legation_uplink::{Answer, Asker, Status};

use super::files::{Contents, PemFiles};
use crate::mesh::{Holder, Leaf};

/// A source of answers. Which queries a proxy needs follows from the answers to others, so a join asks as it goes.
pub(in crate::mesh) trait Answers {
    /// The outcome of a query, unless it has yet to arrive.
    fn ask_as(&mut self, asker: Asker, query: Query) -> Option<Result<Answer, Refusal>>;

    /// The same for a leaf other than the proxy's own.
    fn leaf(&mut self, holder: Holder) -> Option<Result<Arc<Leaf>, Refusal>>;

    /// What some files on this host hold.
    fn files(&mut self, files: PemFiles) -> Contents;

    /// The addresses of a hostname, as far as they are known yet.
    fn addresses_of(&mut self, hostname: &str) -> Vec<IpAddr>;

    /// What is known of the servers, and of the other clusters that they are in touch with.
    fn status(&mut self) -> Status;

    /// The highest index among this datacenter's answers.
    fn index(&self) -> u64;

    /// The answer that the proxy's token gets, unless it has yet to arrive or is refused.
    fn ask(&mut self, query: Query) -> Option<Answer> {
        self.ask_as(Asker::default(), query)?.ok()
    }
}

impl dyn Answers + '_ {
    /// An entry that is not loaded, or cannot be read, must not pass for an empty one, which denies nobody.
    pub(super) fn data<T: ResourceType>(&mut self, query: Query) -> Option<T> {
        let answer = self.ask(query).filter(|answer| !answer.is_filtered())?;
        answer.first().map_or(Some(T::default()), Resource::data_as)
    }

    /// The entry of this name that bears on a tenancy, or an empty one.
    pub(super) fn entry<T: ResourceType>(&mut self, tenancy: &Option<Tenancy>, name: &str) -> Option<T> {
        self.data(Query::resource::<T>(name).within(&T::SCOPE.clip(tenancy.as_ref())))
    }

    /// Every entry of a type that bears on a tenancy, as far as the proxy may see them.
    pub(super) fn entries<T: ResourceType>(&mut self, tenancy: &Option<Tenancy>) -> Option<Answer> {
        self.ask(Query::resources::<T>().within(&T::SCOPE.clip(tenancy.as_ref())))
    }
}

/// Some entries of one type, by their folded names.
pub(super) fn by_name<T: ResourceType + 'static>(entries: &Answer) -> Option<Arc<BTreeMap<String, T>>> {
    entries.memo((), || {
        Some(entries.rows().filter_map(|it: &Resource| Some((names::fold(&it.name), it.data_as()?))).collect())
    })
}

/// Collects what has all arrived. Unlike `collect`, it goes on asking after the first that has not.
pub(super) fn all<T, C: FromIterator<T>>(asked: impl IntoIterator<Item = Option<T>>) -> Option<C> {
    Vec::from_iter(asked).into_iter().collect()
}
