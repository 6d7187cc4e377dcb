//! Which service may call which.

mod entry;
mod groups;
mod party;
mod request;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use legation_proto::{Query, Resource, Tenancy, names};

pub use self::{
    entry::seen_from_sources,
    party::{Breadth, Origin, Party},
    request::Ruling,
};
use super::{IntentionAction, IntentionSource, JwtProvider, JwtRequirement, ServiceIntentions};

/// The intentions that bear on calls to one service.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Intentions {
    /// Those named for the service.
    pub named: ServiceIntentions,
    /// Those for every service of its namespace.
    pub wildcard: ServiceIntentions,
    /// Those for every service of its partition.
    pub everywhere: ServiceIntentions,
    /// What holds for a call that none of them matches.
    pub default_allow: bool,
    /// The providers whose JWTs they ask for, by their folded names. Only a proxy needs these.
    pub providers: BTreeMap<String, JwtProvider>,
}

/// One source of one entry.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Intention<'a> {
    /// Whom it is about, and what it says.
    pub source: &'a IntentionSource,
    /// How many services its entry is for.
    pub destination: Breadth,
    /// What its entry asks of every request.
    pub jwt: Option<&'a JwtRequirement>,
}

/// What becomes of a caller's connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// All of it is allowed.
    Allow,
    /// None of it is.
    Deny,
    /// Each request is judged by itself. Whoever cannot see requests must take this for a denial.
    ByRequest,
}

/// A verdict, and the reason for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Decision<'a> {
    /// What becomes of the connection.
    pub verdict: Verdict,
    /// The intention that says so. With none, it is the default.
    pub intention: Option<Intention<'a>>,
}

impl Intentions {
    /// The queries for the entries that bear on a service, in the order that [`Self::new`] takes them.
    pub fn queries(tenancy: &Option<Tenancy>, service: &str) -> [Query; 3] {
        let service = Party::new(tenancy, service);
        Breadth::ALL.map(|breadth| service.widened(breadth).entry_query())
    }

    /// From the entries that [`Self::queries`] found, with an empty one for each that does not exist.
    pub fn new([named, wildcard, everywhere]: [ServiceIntentions; 3], default_allow: bool) -> Self {
        Self { named, wildcard, everywhere, default_allow, providers: BTreeMap::new() }
    }

    /// Picks out of any resources the entries that bear on a destination.
    pub fn among<'a>(
        resources: impl IntoIterator<Item = &'a Resource>,
        destination: &Party,
        default_allow: bool,
    ) -> Self {
        let mut entries = <[ServiceIntentions; 3]>::default();
        for resource in resources {
            let party = Party::destination_of(resource);
            if party.covers(destination)
                && let Some(entry) = resource.data_as()
            {
                entries[party.breadth() as usize] = entry;
            }
        }
        Self::new(entries, default_allow)
    }

    /// Keeps, of these resources, the providers that the intentions name.
    pub fn with_providers<'a>(mut self, resources: impl IntoIterator<Item = &'a Resource>) -> Self {
        let wanted = self.named.provider_names();
        let named = resources.into_iter().map(|resource| (names::fold(&resource.name), resource));
        let kept = named.filter(|(name, _)| wanted.contains(name));
        self.providers = kept.filter_map(|(name, resource)| Some((name, resource.data_as()?))).collect();
        self
    }

    /// Every intention, highest precedence first. The first that covers a caller decides.
    pub fn by_precedence(&self) -> impl Iterator<Item = Intention<'_>> {
        let entries = [&self.named, &self.wildcard, &self.everywhere].into_iter().zip(Breadth::ALL);
        entries.flat_map(|(entry, destination)| {
            let jwt = entry.jwt.as_ref().filter(|jwt| !jwt.providers.is_empty());
            let of = move |breadth| entry.callers().filter(move |source| source.breadth() == breadth);
            Breadth::ALL.into_iter().flat_map(of).map(move |source| Intention { source, destination, jwt })
        })
    }

    /// What becomes of a connection from this service.
    pub fn decide(&self, caller_tenancy: &Option<Tenancy>, caller: &str) -> Decision<'_> {
        let caller = Party::new(caller_tenancy, caller);
        self.decision(self.by_precedence().find(|intention| intention.source.party().covers(&caller)))
    }

    /// Settles the precedence, for those who have none: the narrowest of these that covers a caller decides for it,
    /// and the default decides for a caller that none covers. Their names are folded.
    pub fn settled(&self) -> BTreeMap<Party, Decision<'_>> {
        let mut settled = BTreeMap::new();
        for intention in self.by_precedence() {
            let party = intention.source.party().folded();
            if !Breadth::ALL.iter().any(|&breadth| settled.contains_key(&party.widened(breadth))) {
                settled.insert(party, self.decision(Some(intention)));
            }
        }
        settled
    }

    fn decision<'a>(&self, intention: Option<Intention<'a>>) -> Decision<'a> {
        let by_default = if self.default_allow { Verdict::Allow } else { Verdict::Deny };
        Decision { verdict: intention.as_ref().map_or(by_default, Intention::verdict), intention }
    }
}

impl Intention<'_> {
    /// Its rank as the API reports it.
    pub fn precedence(&self) -> u32 {
        precedence(self.source.breadth(), self.destination)
    }

    fn verdict(&self) -> Verdict {
        match self.source.action() {
            IntentionAction::Allow if self.jwt.is_none() => Verdict::Allow,
            IntentionAction::Allow => Verdict::ByRequest,
            IntentionAction::Unspecified if !self.source.permissions.is_empty() => Verdict::ByRequest,
            IntentionAction::Unspecified | IntentionAction::Deny => Verdict::Deny,
        }
    }
}

/// The rank of an intention, from 9 down to 1. The higher one wins.
pub fn precedence(source: Breadth, destination: Breadth) -> u32 {
    9 - 3 * destination as u32 - source as u32
}
