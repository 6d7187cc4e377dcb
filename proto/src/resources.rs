//! What makes a message a type of [`Resource`].

use prost::Message;

use crate::{Problems, Resource};

/// A message that resources can hold, with the hooks that the store runs on each write.
pub trait ResourceType: Message + Default {
    /// `group.version.Kind`.
    const TYPE_NAME: &'static str;

    /// Puts the data in its one stored form, before it is validated.
    fn mutate(&mut self) {}

    /// Lists what is wrong with the data, for a resource of this name.
    fn validate(&self, name: &str, problems: &mut Problems);
}

impl Resource {
    /// A resource in the default tenancy.
    pub fn new<T: ResourceType>(name: &str, data: &T) -> Self {
        Self { type_name: T::TYPE_NAME.into(), name: name.into(), data: data.encode_to_vec().into(), ..Self::default() }
    }

    /// The data, if the resource is of this type.
    pub fn data_as<T: ResourceType>(&self) -> Option<T> {
        (self.type_name == T::TYPE_NAME).then(|| T::decode(self.data.clone()).ok()).flatten()
    }
}
