//! Tokens as a type of resource.

use std::fmt;

use legation_proto::{
    Access, Fate, Problems, Reference, Refusal, RefusalCode, Resource, ResourceType, Resources, Scope, Subject,
    Tenancy,
    acl::{ANONYMOUS_ID, ANONYMOUS_SECRET, Authorizer, digest},
};

use super::{
    AuthMethod, Policy, Role, Token, authorize,
    binding_rule::follow_method,
    entitlements::{complete_links, follow_links, references},
    require_short_description, require_uuid,
};
use crate::tenancy::{Namespace, follow_home, settle_home};

/// A shorter life is likelier a mistake of units. A login may make one, since it renews its own.
const SHORTEST_LIFE_MILLIS: u64 = 60_000;

/// The alias of the token whose secret has this digest.
pub fn alias_of(digest: &[u8]) -> String {
    hex::encode(digest)
}

impl Token {
    /// What stands in for a secret that the reader may not see.
    pub const HIDDEN: &str = "<hidden>";

    /// Leaves nothing from which the secret could be had, or a guess at it checked.
    pub(super) fn hide_secret(&mut self, resource: &mut Resource) {
        (self.secret, resource.alias) = (Self::HIDDEN.into(), None);
    }

    fn create(&mut self, resource: &mut Resource, all: &dyn Resources) -> Result<(), Refusal> {
        let mut problems = Problems::default();
        if resource.name != ANONYMOUS_ID && (!self.secret.is_empty() || resource.alias.is_none()) {
            require_uuid("the SecretID", &self.secret, &mut problems);
        }
        if !self.secret.is_empty() {
            resource.alias = Some(alias_of(&digest(&self.secret)));
        }
        problems.require(follow_method(&self.auth_method, all) == Fate::Stays, || {
            format!("the AuthMethod {:?} does not exist", self.auth_method)
        });
        let now = all.unix_millis();
        self.create_unix_millis = now;
        if self.ttl_millis > 0 {
            self.expires_unix_millis = now.saturating_add(std::mem::take(&mut self.ttl_millis));
        }
        let shortest = if self.auth_method.is_empty() { SHORTEST_LIFE_MILLIS } else { 1 };
        problems.require(self.expires_unix_millis == 0 || self.expires_unix_millis >= now + shortest, || {
            "a token must expire at least a minute from now".into()
        });
        problems.into_result()?;

        // An accessor is public, so it must not be anyone's secret.
        let as_secret = alias_of(&digest(&resource.name));
        let is_taken = |name: &String| all.find(Self::TYPE_NAME, &None, name).is_some();
        if self.secret == resource.name || resource.alias.iter().chain([&self.secret, &as_secret]).any(is_taken) {
            return Err(Refusal::new(RefusalCode::Conflict, "the SecretID or the AccessorID is in use already"));
        }
        Ok(())
    }

    /// What an update leaves out stays, and what makes the token itself cannot change.
    fn update(&mut self, old: &Self, resource: &mut Resource, all: &dyn Resources) -> Result<(), Refusal> {
        resource.alias = all.find(Self::TYPE_NAME, &None, &resource.name).and_then(|old| old.alias.clone());
        let is_its_secret = |secret| resource.alias == Some(alias_of(&digest(secret)));
        let changes = [
            ("SecretID", !["", Self::HIDDEN].contains(&&*self.secret) && !is_its_secret(&self.secret)),
            ("Local", self.local != old.local),
            ("AuthMethod", !self.auth_method.is_empty() && self.auth_method != old.auth_method),
            ("ExpirationTime", ![0, old.expires_unix_millis].contains(&self.expires_unix_millis)),
            ("ExpirationTTL", self.ttl_millis > 0),
        ];
        let mut problems = Problems::default();
        for (field, changed) in changes {
            problems.require(!changed, || format!("a token's {field} cannot be changed"));
        }
        let Self { description, entitlements, roles, .. } = std::mem::take(self);
        *self = Self { description, entitlements, roles, ..old.clone() };
        problems.into_result()
    }
}

impl ResourceType for Token {
    const TYPE_NAME: &'static str = "acl.v1.Token";
    const SCOPE: Scope = Scope::Cluster;
    const REPLICATED: bool = true;

    fn is_replicated(&self) -> bool {
        !self.local
    }

    fn mutate(&mut self) {
        self.entitlements.get_or_insert_default().tidy();
    }

    fn validate(&self, accessor_id: &str, problems: &mut Problems) {
        require_uuid("the AccessorID", accessor_id, problems);
        problems.require(self.secret != ANONYMOUS_SECRET || accessor_id == ANONYMOUS_ID, || {
            "the SecretID is the anonymous token's".into()
        });
        problems.require(self.ttl_millis == 0 || self.expires_unix_millis == 0, || {
            "give ExpirationTTL or ExpirationTime, and not both".into()
        });
        require_short_description(&self.description, problems);
        self.entitlements.iter().for_each(|entitlements| entitlements.validate(problems));
    }

    fn authorize(_: &Resource, _: Option<&Self>, access: Access, caller: &Authorizer) -> Result<(), Refusal> {
        authorize(access, caller)
    }

    fn authorize_list(_: &Option<Tenancy>, caller: &Authorizer) -> Result<(), Refusal> {
        authorize(Access::Read, caller)
    }

    fn redact(&mut self, resource: &mut Resource, caller: &Authorizer) {
        if !caller.allows(Subject::Acl.write()) {
            self.hide_secret(resource);
        }
    }

    fn prepare(&mut self, resource: &mut Resource, old: Option<&Self>, all: &dyn Resources) -> Result<(), Refusal> {
        settle_home(&mut self.home, old.map(|old| &old.home), all)?;
        match old {
            Some(old) => self.update(old, resource, all)?,
            None => self.create(resource, all)?,
        }
        resource.expires_unix_millis = self.expires_unix_millis;
        complete_links::<Policy>("policy", &mut self.entitlements.get_or_insert_default().policies, all)?;
        complete_links::<Role>("role", &mut self.roles, all)
    }

    fn permit_delete(&self, resource: &Resource, _: &dyn Resources) -> Result<(), Refusal> {
        if resource.name == ANONYMOUS_ID {
            return Err(Refusal::invalid("the anonymous token cannot be deleted"));
        }
        Ok(())
    }

    fn references(&self, _: &Resource) -> Vec<Reference> {
        let policies = self.entitlements.iter().flat_map(|entitlements| references::<Policy>(&entitlements.policies));
        let method = (!self.auth_method.is_empty()).then(|| Reference::to::<AuthMethod>(&self.auth_method));
        policies
            .chain(references::<Role>(&self.roles))
            .chain(method)
            .chain(self.home.as_ref().map(Namespace::of))
            .collect()
    }

    fn follow(&mut self, all: &dyn Resources) -> Fate {
        follow_links::<Policy>(&mut self.entitlements.get_or_insert_default().policies, all);
        follow_links::<Role>(&mut self.roles, all);
        follow_method(&self.auth_method, all).and(follow_home(&self.home, all))
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { description, entitlements, roles, .. } = self;
        let mut token = f.debug_struct("Token");
        token.field("description", description).field("entitlements", entitlements).field("roles", roles);
        token.finish_non_exhaustive()
    }
}
