//! The registry of resource types, and the writing of resources.

use bytes::Bytes;
use legation_proto::{
    PreparedQuery, Problems, Refusal, Resource, ResourceType, ServiceIntentions, Session, Tenancy, names::fold,
};

use super::{conflict, verbs::Entity};
use crate::{
    draft::Draft,
    key::{Key, Space},
    record::Stored,
    tables::lists,
};

/// Every type that a resource may have.
const REGISTRY: &[Registration] = &[Registration::of::<ServiceIntentions>(), Registration::of::<PreparedQuery>()];

struct Registration {
    type_name: &'static str,
    /// Gives a resource's data in its stored form, and lists what is wrong with it.
    admit: fn(&Resource, &mut Problems) -> Bytes,
}

impl Registration {
    const fn of<T: ResourceType>() -> Self {
        Self { type_name: T::TYPE_NAME, admit: admit::<T> }
    }

    fn find(type_name: &str) -> Option<&'static Self> {
        REGISTRY.iter().find(|registration| registration.type_name == type_name)
    }
}

fn admit<T: ResourceType>(resource: &Resource, problems: &mut Problems) -> Bytes {
    let Some(mut data) = resource.data_as::<T>() else {
        problems.require(false, || format!("the data is not a {}", T::TYPE_NAME));
        return Bytes::new();
    };
    data.mutate();
    data.validate(&resource.name, problems);
    data.encode_to_vec().into()
}

fn unknown_type(type_name: &str) -> String {
    format!("the resource type {type_name:?} is unknown")
}

fn require_free_names(resource: &Resource, draft: &Draft) -> Result<(), Refusal> {
    for name in [&resource.name].into_iter().chain(&resource.alias) {
        let holders = draft.listed::<Resource>(lists::known_as(&resource.tenancy, &resource.type_name, name));
        if let Some(holder) = holders.iter().find(|holder| holder.key() != resource.key()) {
            return Err(conflict(format!("the name {name:?} is taken by {}", holder.describe())));
        }
    }
    Ok(())
}

impl Entity for Resource {
    fn identify(&mut self, problems: &mut Problems) {
        self.tenancy = Tenancy::canonical(self.tenancy.as_ref());
        problems.tenancy(self.tenancy.as_ref());
        problems.require(Registration::find(&self.type_name).is_some(), || unknown_type(&self.type_name));
        problems.name("the resource's name", &self.name);
    }

    fn describe(&self) -> String {
        format!("the {} {:?}", self.type_name, self.name)
    }

    fn set(mut self, draft: &mut Draft) -> Result<(), Refusal> {
        let registration =
            Registration::find(&self.type_name).ok_or_else(|| Refusal::invalid(unknown_type(&self.type_name)))?;
        if let Some(old) = draft.get::<Self>(&self.key()) {
            self.uid.clone_from(&old.uid);
        }
        let mut problems = Problems::default();
        problems.name("the resource's uid", &self.uid);
        problems.meta(&self.metadata);
        if let Some(alias) = self.alias.as_ref().filter(|alias| !alias.is_empty()) {
            problems.name("the resource's alias", alias);
        }
        self.session = fold(&self.session);
        let session = draft.get::<Session>(&Key::new(Space::Session, &self.tenancy, &[&self.session]));
        problems.require(self.session.is_empty() || session.is_some(), || {
            format!("the session {:?} does not exist", self.session)
        });
        self.data = (registration.admit)(&self, &mut problems);
        problems.into_result()?;
        require_free_names(&self, draft)?;
        draft.put(self);
        Ok(())
    }

    fn delete(&self, draft: &mut Draft) {
        draft.remove(&self.key());
    }
}
