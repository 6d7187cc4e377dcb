//! Sources that name a sameness group. The store lists their members, so that no reader needs the groups.

use std::collections::BTreeSet;

use legation_proto::{Reference, Resource, ResourceType, Resources, Tenancy};

use crate::mesh::{IntentionSource, SamenessGroup, ServiceIntentions};

impl ServiceIntentions {
    /// Its sources, with each that names a group replaced by one for every member.
    pub fn callers(&self) -> impl Iterator<Item = &IntentionSource> {
        self.sources.iter().filter(|source| source.sameness_group.is_empty()).chain(&self.members)
    }

    /// A source of its own wins over a group's, and an earlier group over a later one.
    pub(super) fn list_members(&mut self, all: &dyn Resources) {
        let mut seen = BTreeSet::from_iter(self.sources.iter().map(|source| source.party().folded()));
        let members_of = |source: &IntentionSource| {
            let Reference { type_name, tenancy, name } = source.group()?;
            let group: SamenessGroup = all.find(type_name, &tenancy, &name).and_then(Resource::data_as)?;
            let member = |place: Option<Tenancy>| {
                let Tenancy { partition, peer, .. } = place.unwrap_or_default();
                IntentionSource { partition, peer, sameness_group: String::new(), ..source.clone() }
            };
            Some(Vec::from_iter(group.places(&tenancy).into_iter().map(member)))
        };
        let members = self.sources.iter().filter_map(members_of).flatten();
        self.members = members.filter(|member| seen.insert(member.party().folded())).collect();
    }
}

impl IntentionSource {
    /// The sameness group that it names, once it is stored.
    pub(super) fn group(&self) -> Option<Reference> {
        let (tenancy, name) =
            (Tenancy::partition_in(&Tenancy::written(&self.partition, "")), self.sameness_group.clone());
        (!name.is_empty()).then_some(Reference { type_name: SamenessGroup::TYPE_NAME, tenancy, name })
    }
}
