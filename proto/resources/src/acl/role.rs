//! Roles as a type of resource.

use legation_proto::{
    Access, Fate, Problems, Reference, Refusal, Resource, ResourceType, Resources, Scope, Tenancy, acl::Authorizer,
};

use super::{
    Policy, Role, authorize,
    entitlements::{complete_links, follow_links, references},
    require_plain_name, require_short_description, require_uuid,
};
use crate::tenancy::{Namespace, follow_home, settle_home};

impl ResourceType for Role {
    const TYPE_NAME: &'static str = "acl.v1.Role";
    const SCOPE: Scope = Scope::Cluster;
    const REPLICATED: bool = true;

    fn mutate(&mut self) {
        self.entitlements.get_or_insert_default().tidy();
    }

    fn validate(&self, id: &str, problems: &mut Problems) {
        require_uuid("the ID", id, problems);
        require_plain_name(&self.name, problems);
        require_short_description(&self.description, problems);
        self.entitlements.iter().for_each(|entitlements| entitlements.validate(problems));
    }

    fn authorize(_: &Resource, _: Option<&Self>, access: Access, caller: &Authorizer) -> Result<(), Refusal> {
        authorize(access, caller)
    }

    fn authorize_list(_: &Option<Tenancy>, caller: &Authorizer) -> Result<(), Refusal> {
        authorize(Access::Read, caller)
    }

    fn prepare(&mut self, resource: &mut Resource, old: Option<&Self>, all: &dyn Resources) -> Result<(), Refusal> {
        settle_home(&mut self.home, old.map(|old| &old.home), all)?;
        resource.alias = Some(self.name.clone());
        complete_links::<Policy>("policy", &mut self.entitlements.get_or_insert_default().policies, all)
    }

    fn references(&self, _: &Resource) -> Vec<Reference> {
        let policies = self.entitlements.iter().flat_map(|entitlements| references::<Policy>(&entitlements.policies));
        policies.chain(self.home.as_ref().map(Namespace::of)).collect()
    }

    fn follow(&mut self, all: &dyn Resources) -> Fate {
        follow_links::<Policy>(&mut self.entitlements.get_or_insert_default().policies, all);
        follow_home(&self.home, all)
    }
}
