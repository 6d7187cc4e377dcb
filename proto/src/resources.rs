//! What makes a message a type of [`Resource`].

use prost::Message;

use crate::{Access, Problems, Refusal, Resource, ResourceId, ResourceStatus, Scope, Tenancy, acl::Authorizer};

/// A message that resources can hold, with the hooks that the store runs. Every hook must be deterministic.
pub trait ResourceType: Message + Default + Clone + PartialEq {
    /// `group.version.Kind`.
    const TYPE_NAME: &'static str;

    /// What its names are unique in.
    const SCOPE: Scope;

    /// Whether it describes this installation and not its data, so that restoring a backup leaves it as it is.
    const SURVIVES_RESTORE: bool = false;

    /// Whether a federation's primary datacenter keeps it for all the others.
    const REPLICATED: bool = false;

    /// Whether callers may at most read it and delete it.
    const WRITTEN_BY_SERVERS: bool = false;

    /// The lowest cluster version in which every server knows this type, and each field that this value uses.
    fn version_needed(&self) -> u32 {
        1
    }

    /// Whether this value is [replicated](Self::REPLICATED).
    fn is_replicated(&self) -> bool {
        Self::REPLICATED
    }

    /// Puts the data in its one stored form, before it is validated.
    fn mutate(&mut self) {}

    /// Lists what is wrong with the data, for a resource of this name.
    fn validate(&self, name: &str, problems: &mut Problems);

    /// Refuses a reader or writer who lacks the permission. A write is asked about the old value and the new.
    ///
    /// With no `data` the question is about a name alone, whose resource may not exist.
    fn authorize(resource: &Resource, data: Option<&Self>, access: Access, caller: &Authorizer) -> Result<(), Refusal>;

    /// Refuses a writer who may not change what the resource bears on. It is asked about the old value and the new.
    fn authorize_effects(_resource: &Resource, _caller: &Authorizer, _all: &dyn Resources) -> Result<(), Refusal> {
        Ok(())
    }

    /// Refuses someone who may not even have a list that is cut down to what they may read.
    fn authorize_list(_tenancy: &Option<Tenancy>, _caller: &Authorizer) -> Result<(), Refusal> {
        Ok(())
    }

    /// Takes out what a reader of the resource may not see.
    fn redact(&mut self, _resource: &mut Resource, _caller: &Authorizer) {}

    /// Completes a valid write from the old value and other resources, or refuses it.
    fn prepare(&mut self, _resource: &mut Resource, _old: Option<&Self>, _all: &dyn Resources) -> Result<(), Refusal> {
        Ok(())
    }

    /// Refuses to delete a resource that must stay.
    fn permit_delete(&self, _resource: &Resource, _all: &dyn Resources) -> Result<(), Refusal> {
        Ok(())
    }

    /// The words under which the store indexes it, for [`Resources::with_term`].
    fn terms(&self) -> Vec<String> {
        Vec::new()
    }

    /// The resources that it must [follow](Self::follow).
    fn references(&self, _resource: &Resource) -> Vec<Reference> {
        Vec::new()
    }

    /// Adjusts to a write or delete of one of its references, within the same change.
    fn follow(&mut self, _all: &dyn Resources) -> Fate {
        Fate::Stays
    }
}

/// Names another resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    /// Its type.
    pub type_name: &'static str,
    /// Where it is.
    pub tenancy: Option<Tenancy>,
    /// Its name.
    pub name: String,
}

/// What becomes of a resource when one of its references has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It is stored as it now is.
    Stays,
    /// It is deleted.
    Goes,
}

/// The store, as a hook sees it.
pub trait Resources {
    /// The resource with this name or alias.
    fn find(&self, type_name: &str, tenancy: &Option<Tenancy>, name: &str) -> Option<&Resource>;

    /// The resources that have this among their [terms](ResourceType::terms).
    fn with_term(&self, type_name: &str, tenancy: &Option<Tenancy>, term: &str) -> Vec<&Resource>;

    /// The time of the change that is being made.
    fn unix_millis(&self) -> u64;
}

impl dyn Resources + '_ {
    /// The resource of the whole cluster that has this name or alias, and its data.
    pub fn get<T: ResourceType>(&self, name: &str) -> Option<(&Resource, T)> {
        let resource = self.find(T::TYPE_NAME, &None, name)?;
        Some((resource, resource.data_as()?))
    }
}

impl Fate {
    /// It stays only if both say so.
    pub fn and(self, other: Self) -> Self {
        if self == Self::Stays { other } else { self }
    }
}

impl Reference {
    /// To a resource of the whole cluster.
    pub fn to<T: ResourceType>(name: &str) -> Self {
        Self { type_name: T::TYPE_NAME, tenancy: None, name: name.into() }
    }
}

impl Resource {
    /// A resource in the default tenancy.
    pub fn new<T: ResourceType>(name: &str, data: &T) -> Self {
        Self { type_name: T::TYPE_NAME.into(), name: name.into(), data: data.encode_to_vec().into(), ..Self::default() }
    }

    /// Names it, and no later resource of the same name.
    pub fn id(&self) -> ResourceId {
        let Self { tenancy, type_name, name, uid, .. } = self;
        ResourceId { tenancy: tenancy.clone(), type_name: type_name.clone(), name: name.clone(), uid: uid.clone() }
    }

    /// The data, if the resource is of this type.
    pub fn data_as<T: ResourceType>(&self) -> Option<T> {
        (self.type_name == T::TYPE_NAME).then(|| T::decode(self.data.clone()).ok()).flatten()
    }
}

/// A resource with nothing but its id, as a read, a delete or a write of status takes.
impl From<ResourceId> for Resource {
    fn from(ResourceId { tenancy, type_name, name, uid }: ResourceId) -> Self {
        Self { tenancy, type_name, name, uid, ..Self::default() }
    }
}

impl ResourceStatus {
    /// Whether the two differ at most in when they were written.
    pub fn says_the_same(&self, other: &Self) -> bool {
        self.observed_generation == other.observed_generation && self.conditions == other.conditions
    }
}
