//! From a token to its rules.

use legation_proto::{AclMode, Pattern, Permissions, Resource, Resources, Rule, Tenancy};
use prost::Message;

use super::{Policy, Role, Token, applies, parse_rules};

/// What a token comes to.
#[derive(Debug)]
pub struct Resolved {
    /// What it may do.
    pub permissions: Permissions,
    /// When it, or a role or policy of it, last changed.
    pub index: u64,
}

/// Gathers a token's rules for this datacenter.
pub fn resolve(token: &Resource, mode: AclMode, datacenter: &str, all: &dyn Resources) -> Resolved {
    let (mut shown, mut data) = (token.clone(), token.data_as::<Token>().unwrap_or_default());
    let (mut rules, mut index) = (Vec::new(), token.modify_index);
    let mut sources = Vec::from_iter(data.entitlements.clone().map(|own| (own, data.home.clone())));
    for (resource, role) in data.roles.iter().filter_map(|link| all.get::<Role>(&link.id)) {
        index = index.max(resource.modify_index);
        sources.extend(role.entitlements.map(|entitlements| (entitlements, role.home)));
    }
    let links = sources.iter().flat_map(|(source, _)| &source.policies);
    for (resource, policy) in links.filter_map(|link| all.get::<Policy>(&link.id)) {
        index = index.max(resource.modify_index);
        if applies(&policy.datacenters, datacenter) {
            rules.extend(policy.compiled);
        }
    }
    for (source, home) in &sources {
        let texts =
            source.templated().filter(|used| applies(&used.datacenters, datacenter)).filter_map(|used| used.text());
        rules.extend(texts.filter_map(|text| parse_rules(&text).ok()).flatten().map(|rule| at_home(rule, home)));
    }

    data.hide_secret(&mut shown);
    shown.data = data.encode_to_vec().into();
    Resolved { permissions: Permissions { mode: mode.into(), rules, token: Some(shown), imported: Vec::new() }, index }
}

/// A template's rules have no blocks, and apply where their token or role has its home.
fn at_home(rule: Rule, home: &Option<Tenancy>) -> Rule {
    let Some(home) = home else { return rule };
    let [partition, namespace] = [home.partition_name(), home.namespace_name()].map(|name| Some(Pattern::exact(name)));
    Rule { partition, namespace, ..rule }
}
