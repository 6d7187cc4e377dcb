//! Intentions, as an RBAC filter.

use std::collections::BTreeMap;

use envoy_types::pb::envoy::config::core::v3::{ExtensionConfigSource, TypedExtensionConfig};
use envoy_types::pb::envoy::config::listener::v3::{Filter, filter::ConfigType};
use envoy_types::pb::envoy::config::rbac::v3::{Permission, Policy, Principal, Rbac, permission, principal, rbac};
use envoy_types::pb::envoy::extensions::filters::network::rbac::v3::Rbac as NetworkRbac;
use envoy_types::util::pack_any;
use legation_proto::intentions::Intentions;
use legation_proto::{CaRoots, IntentionAction, names};
use prost::Name;

use super::parts;

/// Envoy ties a filter's name to one type, so the name says which protocol this is for.
const NETWORK_FILTER: &str = "intentions.tcp";

/// The filter's place in a listener. Until its rules arrive, Envoy refuses every connection.
pub(super) fn network_filter_reference() -> Filter {
    let source = ExtensionConfigSource {
        config_source: Some(parts::ads_without_timeout()),
        type_urls: vec![NetworkRbac::type_url()],
        ..Default::default()
    };
    Filter { name: NETWORK_FILTER.into(), config_type: Some(ConfigType::ConfigDiscovery(source)) }
}

pub(super) fn network_filter(intentions: &Intentions, roots: &CaRoots) -> TypedExtensionConfig {
    let rules = Some(rules(intentions, roots));
    let config = NetworkRbac { rules, stat_prefix: "connect_authz".into(), ..Default::default() };
    TypedExtensionConfig { name: NETWORK_FILTER.into(), typed_config: Some(pack_any(config)) }
}

/// RBAC has no precedence, so it is settled here: one verdict for most callers, and a list of the exceptions.
fn rules(intentions: &Intentions, roots: &CaRoots) -> Rbac {
    let mut allow_others = intentions.default_allow;
    let mut verdicts = BTreeMap::new();
    for source in intentions.by_precedence() {
        let allow = source.action() == IntentionAction::Allow;
        if source.name == names::WILDCARD {
            allow_others = allow;
            break;
        }
        verdicts.entry(roots.spiffe_id(source.tenancy.as_ref(), &names::fold(&source.name))).or_insert(allow);
    }
    let exceptions = verdicts.iter().filter(|&(_, &allow)| allow != allow_others);
    let principals: Vec<_> = exceptions.map(|(spiffe_id, _)| caller(spiffe_id)).collect();
    let permissions = vec![Permission { rule: Some(permission::Rule::Any(true)) }];
    let policy = (!principals.is_empty()).then(|| Policy { permissions, principals, ..Default::default() });
    Rbac {
        action: if allow_others { rbac::Action::Deny } else { rbac::Action::Allow }.into(),
        policies: policy.map(|policy| ("intentions".to_owned(), policy)).into_iter().collect(),
        ..Default::default()
    }
}

fn caller(spiffe_id: &str) -> Principal {
    let authenticated = principal::Authenticated { principal_name: Some(parts::same_identity(spiffe_id)) };
    Principal { identifier: Some(principal::Identifier::Authenticated(authenticated)) }
}

#[cfg(test)]
mod tests {
    use envoy_types::pb::envoy::r#type::matcher::v3::{StringMatcher, string_matcher::MatchPattern};
    use legation_proto::{IntentionSource, ServiceIntentions};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const CALLERS: [&str; 10] =
        ["web", "WEB", "web2", "w.b", "(web|db)", "x/svc/web", "db", "Über", "über", "%c3%bcber"];

    /// What Envoy makes of the rules, for a caller whose certificate has this URI.
    fn admits(rules: &Rbac, uri: &str) -> bool {
        let mut principals = rules.policies.values().flat_map(|policy| &policy.principals);
        let listed = principals.any(|principal| match &principal.identifier {
            Some(principal::Identifier::Authenticated(principal::Authenticated {
                principal_name: Some(StringMatcher { ignore_case: true, match_pattern: Some(MatchPattern::Exact(id)) }),
            })) => id.eq_ignore_ascii_case(uri),
            other => panic!("this model of Envoy does not know {other:?}"),
        });
        listed == (rules.action() == rbac::Action::Allow)
    }

    fn entry() -> impl Strategy<Value = ServiceIntentions> {
        let name = prop_oneof![4 => prop::sample::select(&CALLERS[..]), 1 => Just(names::WILDCARD)];
        let source = (name, any::<bool>()).prop_map(|(name, allow)| IntentionSource {
            name: name.into(),
            action: if allow { IntentionAction::Allow } else { IntentionAction::Deny }.into(),
            ..Default::default()
        });
        prop::collection::vec(source, 0..5).prop_map(|sources| ServiceIntentions { sources })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_rules_decide_exactly_as_the_evaluator_does(named in entry(), wildcard in entry(), default_allow: bool) {
            let roots = CaRoots { trust_domain: "1234.consul".into(), datacenter: "DC1".into(), ..Default::default() };
            let intentions = Intentions { named, wildcard, default_allow };
            let rules = rules(&intentions, &roots);
            for caller in CALLERS {
                prop_assert_eq!(admits(&rules, &roots.spiffe_id(None, caller)), intentions.allow(caller), "{}", caller);
            }
        }
    }
}
