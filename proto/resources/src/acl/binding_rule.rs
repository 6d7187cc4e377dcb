//! Binding rules as a type of resource, and what one gives to a login.

use legation_filter::Filter;
use legation_proto::{
    Access, Fate, Problems, Reference, Refusal, Resource, ResourceType, Resources, Scope, Tenancy, acl::Authorizer,
    names,
};

use super::{
    Attributes, AuthMethod, BindType, BindingRule, NODE_TEMPLATE, SERVICE_TEMPLATE, TemplatedPolicy,
    attributes::interpolate, authorize, require_plain_name, require_short_description, require_uuid,
};
use crate::tenancy::{Namespace, follow_home, settle_home};

/// What a rule gives.
#[derive(Debug, PartialEq)]
pub enum Binding {
    /// A service identity.
    Service(TemplatedPolicy),
    /// A node identity, which is yet to be given its datacenter.
    Node(TemplatedPolicy),
    /// A use of a template.
    Templated(TemplatedPolicy),
    /// The role of this name, if there is one.
    Role(String),
    /// The policy of this name, if there is one.
    Policy(String),
}

impl BindType {
    /// Each, by the word that users write.
    pub const WORDS: [(&str, Self); 5] = [
        ("service", Self::Service),
        ("node", Self::Node),
        ("role", Self::Role),
        ("policy", Self::Policy),
        ("templated-policy", Self::TemplatedPolicy),
    ];

    /// The word for it.
    pub fn word(self) -> &'static str {
        Self::WORDS.iter().find(|(_, each)| *each == self).map_or("", |(word, _)| word)
    }
}

impl BindingRule {
    /// Whether it applies to a login. The selector is at fault if it names what the method's specimen lacks.
    pub fn selects(&self, attributes: &Attributes, specimen: &Attributes) -> Result<bool, String> {
        selects(&self.selector, attributes, specimen)
    }

    /// Whether it is for the logins whose tokens have this home.
    pub fn is_for(&self, home: &Option<Tenancy>) -> bool {
        self.home.as_ref().is_none_or(|own| own.namespace.is_empty()) || self.home == *home
    }

    /// Refuses a home that no token of the method can have.
    fn require_reach(&self, method: &AuthMethod) -> Result<(), Refusal> {
        let scope = if method.namespace_rules.is_empty() { Scope::Namespace } else { Scope::Partition };
        if self.home.is_none() || scope.clip(self.home.as_ref()) == scope.clip(method.home.as_ref()) {
            return Ok(());
        }
        let home = Tenancy::folded(method.home.as_ref());
        Err(Refusal::invalid(format!(
            "the AuthMethod makes tokens in the namespace {:?} of the partition {:?}: name those, or give it \
             NamespaceRules",
            home.namespace_name(),
            home.partition_name()
        )))
    }

    /// What it gives to a login. The name is validated once it is filled in, since the caller chose part of it.
    pub fn bind(&self, attributes: &Attributes) -> Result<Binding, String> {
        let filled = |field: &str, template: &str| {
            let name = interpolate(template, |variable| attributes.text(variable));
            name.map(|name| name.to_ascii_lowercase()).map_err(|fault| format!("in the {field}, {fault}"))
        };
        let used = |template: &str, name| TemplatedPolicy { template: template.into(), name, ..Default::default() };
        let name = filled("BindName", &self.bind_name)?;
        let binding = match self.bind_type() {
            BindType::Service => Binding::Service(used(SERVICE_TEMPLATE, name)),
            BindType::Node => Binding::Node(used(NODE_TEMPLATE, name)),
            BindType::Role => Binding::Role(name),
            BindType::Policy => Binding::Policy(name),
            BindType::TemplatedPolicy => {
                Binding::Templated(used(&self.bind_name, filled("BindVars", &self.template_variable)?))
            }
            BindType::Unspecified => return Err("the BindType is missing".into()),
        };
        let mut problems = Problems::default();
        match &binding {
            Binding::Service(used) | Binding::Node(used) | Binding::Templated(used) => used.validate(&mut problems),
            Binding::Role(name) => require_plain_name(name, &mut problems),
            Binding::Policy(name) => require_plain_name(name.strip_prefix("builtin/").unwrap_or(name), &mut problems),
        }
        problems.into_result().map(|()| binding).map_err(|refusal| format!("it cannot bind: {refusal}"))
    }
}

impl ResourceType for BindingRule {
    const TYPE_NAME: &'static str = "acl.v1.BindingRule";
    const SCOPE: Scope = Scope::Cluster;

    fn validate(&self, id: &str, problems: &mut Problems) {
        require_uuid("the ID", id, problems);
        require_short_description(&self.description, problems);
        problems.name("the BindName", &self.bind_name);
        problems.require(self.template_variable.is_empty() || self.bind_type() == BindType::TemplatedPolicy, || {
            "only the BindType templated-policy takes BindVars".into()
        });
    }

    fn authorize(_: &Resource, _: Option<&Self>, access: Access, caller: &Authorizer) -> Result<(), Refusal> {
        authorize(access, caller)
    }

    fn authorize_list(_: &Option<Tenancy>, caller: &Authorizer) -> Result<(), Refusal> {
        authorize(Access::Read, caller)
    }

    fn prepare(&mut self, _: &mut Resource, old: Option<&Self>, all: &dyn Resources) -> Result<(), Refusal> {
        if let Some(old) = old {
            if !self.auth_method.is_empty() && !names::same(&self.auth_method, &old.auth_method) {
                return Err(Refusal::invalid("a binding rule's AuthMethod cannot be changed"));
            }
            self.auth_method.clone_from(&old.auth_method);
        }
        let missing = || Refusal::invalid(format!("the AuthMethod {:?} does not exist", self.auth_method));
        let (resource, method) = all.get::<AuthMethod>(&self.auth_method).ok_or_else(missing)?;
        self.auth_method.clone_from(&resource.name);
        settle_home(&mut self.home, old.map(|old| &old.home), all)?;
        self.require_reach(&method)?;
        let specimen = method.specimen();
        self.selects(&specimen, &specimen).and_then(|_| self.bind(&specimen)).map(drop).map_err(Refusal::invalid)
    }

    fn references(&self, _: &Resource) -> Vec<Reference> {
        [Reference::to::<AuthMethod>(&self.auth_method)]
            .into_iter()
            .chain(self.home.as_ref().map(Namespace::of))
            .collect()
    }

    fn follow(&mut self, all: &dyn Resources) -> Fate {
        follow_method(&self.auth_method, all).and(follow_home(&self.home, all))
    }
}

pub(super) fn selects(selector: &str, attributes: &Attributes, specimen: &Attributes) -> Result<bool, String> {
    if selector.trim().is_empty() {
        return Ok(true);
    }
    let filter = Filter::parse(selector, specimen).map_err(|error| format!("in the Selector, {error}"))?;
    Ok(filter.admits(attributes))
}

/// What belongs to an auth method goes with it.
pub(super) fn follow_method(name: &str, all: &dyn Resources) -> Fate {
    if name.is_empty() || all.find(AuthMethod::TYPE_NAME, &None, name).is_some() { Fate::Stays } else { Fate::Goes }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn team(name: &str) -> Attributes {
        let mut attributes = Attributes::default();
        attributes.insert("value", "team", name);
        attributes.insert_list("groups", vec!["ops".into()]);
        attributes
    }

    #[test]
    fn a_selector_tests_values_and_lists() {
        let selects = |selector: &str, attributes| {
            BindingRule { selector: selector.into(), ..BindingRule::default() }.selects(&attributes, &team("x"))
        };
        assert_eq!(selects("value.team == web and ops in list.groups", team("web")), Ok(true));
        assert_eq!(selects("value.team == web", team("api")), Ok(false));
        assert_eq!(selects("ops in list.groups", Attributes::default()), Ok(false));
        let mut other = Attributes::default();
        other.insert("value", "site", "x");
        assert_eq!([team("web"), other].map(|login| selects("team in value", login)), [Ok(true), Ok(false)]);
        assert!(selects("other in value", team("web")).is_err());
        assert_eq!(selects(" ", Attributes::default()), Ok(true));
        assert!(selects("value.other != web", team("web")).is_err());
    }

    #[test]
    fn a_claim_cannot_make_a_name_that_is_not_plain() {
        for (_, bind_type) in &BindType::WORDS[..4] {
            let rule =
                BindingRule { bind_type: (*bind_type).into(), bind_name: "${value.team}".into(), ..Default::default() };
            assert_eq!(rule.bind(&team("Web")).unwrap(), rule.bind(&team("web")).unwrap());
            for name in ["", "a b", "a\" { } acl = \"write", "*"] {
                assert!(rule.bind(&team(name)).is_err(), "{name}");
            }
        }
    }
}
