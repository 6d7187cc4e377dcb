//! Partitions and namespaces as types of resource. The store makes each `default`, and empties one that is deleted.

use legation_proto::{
    Access, Fate, Problems, Query, Reference, Refusal, Resource, ResourceType, Resources, Scope, Subject, Tenancy,
    acl::Authorizer,
    limits::NAME_BYTES,
    names::{DEFAULT, same},
};

messages!("tenancy.v1");

impl ResourceType for Partition {
    const TYPE_NAME: &'static str = "tenancy.v1.Partition";
    const SCOPE: Scope = Scope::Cluster;
    const REPLICATED: bool = true;

    fn validate(&self, name: &str, problems: &mut Problems) {
        validate("partition", name, &self.description, problems);
    }

    fn authorize(_: &Resource, _: Option<&Self>, access: Access, caller: &Authorizer) -> Result<(), Refusal> {
        caller.require(Subject::Operator.at(access))
    }

    fn authorize_list(_: &Option<Tenancy>, caller: &Authorizer) -> Result<(), Refusal> {
        caller.require(Subject::Operator.read())
    }

    fn prepare(&mut self, resource: &mut Resource, _: Option<&Self>, _: &dyn Resources) -> Result<(), Refusal> {
        require_standalone("partition", resource)
    }

    fn permit_delete(&self, resource: &Resource, _: &dyn Resources) -> Result<(), Refusal> {
        spare_default("partition", resource)
    }
}

impl ResourceType for Namespace {
    const TYPE_NAME: &'static str = "tenancy.v1.Namespace";
    const SCOPE: Scope = Scope::Partition;
    const REPLICATED: bool = true;

    fn validate(&self, name: &str, problems: &mut Problems) {
        validate("namespace", name, &self.description, problems);
    }

    /// Whoever may read anything in a namespace may know of it.
    fn authorize(resource: &Resource, _: Option<&Self>, access: Access, caller: &Authorizer) -> Result<(), Refusal> {
        let inside = Self::inside(resource);
        let reads = |subject: Subject| caller.allows(subject.read().of_any().within(&inside));
        if access == Access::Read && [Subject::Service, Subject::Key, Subject::Session].into_iter().any(reads) {
            return Ok(());
        }
        caller.require(Subject::Namespace.at(access).of(&resource.name).within(&resource.tenancy))
    }

    fn prepare(&mut self, resource: &mut Resource, _: Option<&Self>, _: &dyn Resources) -> Result<(), Refusal> {
        require_standalone("namespace", resource)
    }

    fn permit_delete(&self, resource: &Resource, _: &dyn Resources) -> Result<(), Refusal> {
        spare_default("namespace", resource)
    }
}

impl Namespace {
    /// The tenancy of what is in this namespace.
    pub fn inside(namespace: &Resource) -> Option<Tenancy> {
        let partition = namespace.tenancy.as_ref().map_or("", |tenancy| &tenancy.partition);
        Tenancy::canonical(Tenancy::written(partition, &namespace.name).as_ref())
    }

    /// The query for the namespace of a tenancy.
    pub fn query(tenancy: &Tenancy) -> Query {
        Query::resource::<Self>(tenancy.namespace_name()).within(&Scope::Partition.clip(Some(tenancy)))
    }

    /// Names the namespace of a tenancy, which goes when its partition does.
    pub fn of(tenancy: &Tenancy) -> Reference {
        let (partition, name) = (Scope::Partition.clip(Some(tenancy)), tenancy.namespace_name().into());
        Reference { type_name: Self::TYPE_NAME, tenancy: partition, name }
    }
}

/// Refuses a tenancy that does not exist, and names the part that is missing.
pub fn require_existing(tenancy: &Option<Tenancy>, all: &dyn Resources) -> Result<(), Refusal> {
    let Some(tenancy) = tenancy else { return Ok(()) };
    let (partition, namespace) = (tenancy.partition_name(), Namespace::of(tenancy));
    if all.find(Partition::TYPE_NAME, &None, partition).is_none() {
        return Err(Refusal::invalid(format!("the partition {partition:?} does not exist")));
    }
    all.find(namespace.type_name, &namespace.tenancy, &namespace.name).map(drop).ok_or_else(|| no_namespace(tenancy))
}

/// The refusal of a write into a namespace that does not exist.
pub fn no_namespace(tenancy: &Tenancy) -> Refusal {
    let place = match tenancy.partition_name() {
        DEFAULT => String::new(),
        partition => format!(" in the partition {partition:?}"),
    };
    Refusal::invalid(format!("the namespace {:?} does not exist{place}", tenancy.namespace_name()))
}

/// What has its home in a tenancy goes with it.
pub(crate) fn follow_home(home: &Option<Tenancy>, all: &dyn Resources) -> Fate {
    if require_existing(home, all).is_ok() { Fate::Stays } else { Fate::Goes }
}

/// Gives a resource of the whole cluster its home, which must exist and cannot change. An update need not repeat it.
pub(crate) fn settle_home(
    home: &mut Option<Tenancy>,
    old: Option<&Option<Tenancy>>,
    all: &dyn Resources,
) -> Result<(), Refusal> {
    *home = Tenancy::canonical(Tenancy::filled(home.as_ref(), old.and_then(Option::as_ref)).as_ref());
    if old.is_some_and(|old| old != home) {
        return Err(Refusal::invalid("the Namespace and the Partition cannot be changed"));
    }
    let mut problems = Problems::default();
    problems.tenancy(home.as_ref());
    problems.into_result().and_then(|()| require_existing(home, all))
}

fn validate(what: &str, name: &str, description: &str, problems: &mut Problems) {
    if let Err(refusal) = Tenancy::require_name(what, name) {
        problems.require(false, || refusal.message);
    }
    problems.require(description.len() <= NAME_BYTES, || format!("the description is over {NAME_BYTES} bytes"));
}

/// Nothing but a delete that names it, or its partition, may take so much away.
fn require_standalone(what: &str, resource: &Resource) -> Result<(), Refusal> {
    if resource.alias.is_some() || resource.owner.is_some() || !resource.session.is_empty() {
        return Err(Refusal::invalid(format!("a {what} has no owner, session or second name")));
    }
    Ok(())
}

fn spare_default(what: &str, resource: &Resource) -> Result<(), Refusal> {
    if same(&resource.name, DEFAULT) {
        return Err(Refusal::invalid(format!("the default {what} cannot be deleted")));
    }
    Ok(())
}
