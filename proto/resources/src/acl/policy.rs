//! Policies as a type of resource.

use legation_proto::{Access, Problems, Refusal, Resource, ResourceType, Resources, Scope, Tenancy, acl::Authorizer};

use super::{
    Policy, authorize, builtin::is_builtin_policy, parse_rules, require_plain_name, require_short_description,
    require_uuid,
};

impl ResourceType for Policy {
    const TYPE_NAME: &'static str = "acl.v1.Policy";
    const SCOPE: Scope = Scope::Cluster;
    const REPLICATED: bool = true;

    fn validate(&self, id: &str, problems: &mut Problems) {
        require_uuid("the ID", id, problems);
        let bare_name = self.name.strip_prefix("builtin/").filter(|_| is_builtin_policy(id));
        require_plain_name(bare_name.unwrap_or(&self.name), problems);
        require_short_description(&self.description, problems);
        self.datacenters.iter().for_each(|datacenter| problems.name("a datacenter", datacenter));
    }

    fn authorize(_: &Resource, _: Option<&Self>, access: Access, caller: &Authorizer) -> Result<(), Refusal> {
        authorize(access, caller)
    }

    fn authorize_list(_: &Option<Tenancy>, caller: &Authorizer) -> Result<(), Refusal> {
        authorize(Access::Read, caller)
    }

    fn prepare(&mut self, resource: &mut Resource, old: Option<&Self>, _: &dyn Resources) -> Result<(), Refusal> {
        let is_altered = |old: &Self| old.rules != self.rules || old.datacenters != self.datacenters;
        if is_builtin_policy(&resource.name) && old.is_some_and(is_altered) {
            return Err(Refusal::invalid("a built-in policy can be renamed, but its Rules and Datacenters are fixed"));
        }
        self.compiled = parse_rules(&self.rules).map_err(|faults| Refusal::invalid(faults.to_string()))?;
        resource.alias = Some(self.name.clone());
        Ok(())
    }

    fn permit_delete(&self, resource: &Resource, _: &dyn Resources) -> Result<(), Refusal> {
        if is_builtin_policy(&resource.name) {
            return Err(Refusal::invalid(format!("the policy {:?} is built in, and cannot be deleted", self.name)));
        }
        Ok(())
    }
}
