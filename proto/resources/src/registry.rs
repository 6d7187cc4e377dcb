//! The list of types, and their hooks for those who hold a resource and do not know its type.

use std::marker::PhantomData;

use legation_proto::{
    Access, Fate, Problems, Reference, Refusal, Resource, ResourceType, Resources, Scope, Tenancy, acl::Authorizer,
};

use crate::{acl, catalog, discovery, federation, link, mesh, peering, tenancy};

/// Every type that a resource may have.
pub static REGISTRY: &[&dyn Hooks] = &[
    of::<acl::AuthMethod>(),
    of::<acl::BindingRule>(),
    of::<acl::Mode>(),
    of::<acl::Policy>(),
    of::<acl::Role>(),
    of::<acl::Token>(),
    of::<catalog::HealthStatus>(),
    of::<catalog::Service>(),
    of::<catalog::ServiceEndpoints>(),
    of::<catalog::Workload>(),
    of::<discovery::PreparedQuery>(),
    of::<federation::FederationState>(),
    of::<link::JoinSecrets>(),
    of::<mesh::ApiGateway>(),
    of::<mesh::BoundApiGateway>(),
    of::<mesh::ComputedExports>(),
    of::<mesh::ExportedServices>(),
    of::<mesh::FileSystemCertificate>(),
    of::<mesh::HttpRoute>(),
    of::<mesh::IngressGateway>(),
    of::<mesh::InlineCertificate>(),
    of::<mesh::JwtProvider>(),
    of::<mesh::Mesh>(),
    of::<mesh::ProxyDefaults>(),
    of::<mesh::SamenessGroup>(),
    of::<mesh::ServiceDefaults>(),
    of::<mesh::ServiceIntentions>(),
    of::<mesh::ServiceResolver>(),
    of::<mesh::ServiceRouter>(),
    of::<mesh::ServiceSplitter>(),
    of::<mesh::TcpRoute>(),
    of::<mesh::TerminatingGateway>(),
    of::<peering::Peering>(),
    of::<peering::TrustBundle>(),
    of::<tenancy::Namespace>(),
    of::<tenancy::Partition>(),
];

/// The hooks of the type with this name.
pub fn hooks_of(type_name: &str) -> Result<&'static dyn Hooks, Refusal> {
    let found = REGISTRY.iter().copied().find(|hooks| hooks.type_name() == type_name);
    found.ok_or_else(|| Refusal::invalid(format!("the resource type {type_name:?} is unknown")))
}

/// A [`ResourceType`], which says what each of these is for, on encoded data.
pub trait Hooks: Sync {
    /// `group.version.Kind`.
    fn type_name(&self) -> &'static str;
    /// What its names are unique in.
    fn scope(&self) -> Scope;
    /// Whether restoring a backup leaves it as it is.
    fn survives_restore(&self) -> bool;
    /// Whether callers may at most read it and delete it.
    fn is_written_by_servers(&self) -> bool;
    /// The cluster version that a write of this resource needs.
    fn version_needed(&self, resource: &Resource) -> u32;
    /// Whether a federation's primary datacenter keeps this resource for all the others.
    fn is_replicated(&self, resource: &Resource) -> bool;
    /// Refuses an access to this resource.
    fn authorize(&self, resource: &Resource, access: Access, caller: &Authorizer) -> Result<(), Refusal>;
    /// Refuses an access to whatever has this resource's name.
    fn authorize_name(&self, resource: &Resource, access: Access, caller: &Authorizer) -> Result<(), Refusal>;
    /// Refuses a write for what it bears on.
    fn authorize_effects(&self, resource: &Resource, caller: &Authorizer, all: &dyn Resources) -> Result<(), Refusal>;
    /// Refuses a list.
    fn authorize_list(&self, tenancy: &Option<Tenancy>, caller: &Authorizer) -> Result<(), Refusal>;
    /// The resource as a reader may see it, if that is not as it is.
    fn redacted(&self, resource: &Resource, caller: &Authorizer) -> Option<Resource>;
    /// Refuses a resource for what is wrong with it by itself, whatever the store holds.
    fn validate(&self, resource: &Resource) -> Result<(), Refusal>;
    /// Mutates, validates and prepares a write.
    fn admit(&self, resource: &mut Resource, old: Option<&Resource>, all: &dyn Resources) -> Result<(), Refusal>;
    /// Refuses a delete.
    fn permit_delete(&self, resource: &Resource, all: &dyn Resources) -> Result<(), Refusal>;
    /// The words under which it is indexed.
    fn terms(&self, resource: &Resource) -> Vec<String>;
    /// The resources that it follows.
    fn references(&self, resource: &Resource) -> Vec<Reference>;
    /// What it becomes now that one of those has changed, unless it goes.
    fn followed(&self, resource: &Resource, all: &dyn Resources) -> Option<Resource>;
}

struct Of<T>(PhantomData<fn() -> T>);

const fn of<T: ResourceType + 'static>() -> &'static dyn Hooks {
    &Of::<T>(PhantomData)
}

fn data<T: ResourceType>(resource: &Resource) -> Result<T, Refusal> {
    resource.data_as().ok_or_else(|| Refusal::invalid(format!("the data is not a {}", T::TYPE_NAME)))
}

fn valid_data<T: ResourceType>(resource: &Resource) -> Result<T, Refusal> {
    let (mut data, mut problems) = (data::<T>(resource)?, Problems::default());
    data.mutate();
    data.validate(&resource.name, &mut problems);
    problems.into_result().map(|()| data)
}

impl<T: ResourceType> Hooks for Of<T> {
    fn type_name(&self) -> &'static str {
        T::TYPE_NAME
    }

    fn scope(&self) -> Scope {
        T::SCOPE
    }

    fn survives_restore(&self) -> bool {
        T::SURVIVES_RESTORE
    }

    fn is_written_by_servers(&self) -> bool {
        T::WRITTEN_BY_SERVERS
    }

    fn version_needed(&self, resource: &Resource) -> u32 {
        resource.data_as::<T>().unwrap_or_default().version_needed()
    }

    fn is_replicated(&self, resource: &Resource) -> bool {
        T::REPLICATED && resource.data_as::<T>().unwrap_or_default().is_replicated()
    }

    fn authorize(&self, resource: &Resource, access: Access, caller: &Authorizer) -> Result<(), Refusal> {
        T::authorize(resource, Some(&data(resource)?), access, caller)
    }

    fn authorize_name(&self, resource: &Resource, access: Access, caller: &Authorizer) -> Result<(), Refusal> {
        T::authorize(resource, None, access, caller)
    }

    fn authorize_effects(&self, resource: &Resource, caller: &Authorizer, all: &dyn Resources) -> Result<(), Refusal> {
        T::authorize_effects(resource, caller, all)
    }

    fn authorize_list(&self, tenancy: &Option<Tenancy>, caller: &Authorizer) -> Result<(), Refusal> {
        T::authorize_list(tenancy, caller)
    }

    fn redacted(&self, resource: &Resource, caller: &Authorizer) -> Option<Resource> {
        let (mut shown, mut data) = (resource.clone(), resource.data_as::<T>()?);
        data.redact(&mut shown, caller);
        shown.data = data.encode_to_vec().into();
        (shown != *resource).then_some(shown)
    }

    fn validate(&self, resource: &Resource) -> Result<(), Refusal> {
        valid_data::<T>(resource).map(drop)
    }

    fn admit(&self, resource: &mut Resource, old: Option<&Resource>, all: &dyn Resources) -> Result<(), Refusal> {
        let mut data = valid_data::<T>(resource)?;
        (resource.expires_unix_millis, resource.origin_index) = (0, 0);
        data.prepare(resource, old.and_then(Resource::data_as).as_ref(), all)?;
        resource.data = data.encode_to_vec().into();
        Ok(())
    }

    fn permit_delete(&self, resource: &Resource, all: &dyn Resources) -> Result<(), Refusal> {
        data::<T>(resource)?.permit_delete(resource, all)
    }

    fn terms(&self, resource: &Resource) -> Vec<String> {
        resource.data_as::<T>().map(|data| data.terms()).unwrap_or_default()
    }

    fn references(&self, resource: &Resource) -> Vec<Reference> {
        resource.data_as::<T>().map(|data| data.references(resource)).unwrap_or_default()
    }

    fn followed(&self, resource: &Resource, all: &dyn Resources) -> Option<Resource> {
        let mut data = resource.data_as::<T>()?;
        (data.follow(all) == Fate::Stays).then(|| Resource { data: data.encode_to_vec().into(), ..resource.clone() })
    }
}
