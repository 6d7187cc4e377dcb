//! Intentions for TCP, judged at every read from a caller. The first check is in the handshake.
//!
//! A connection keeps the filter that it was born with, but that filter can read Envoy's runtime. So the runtime holds
//! today's verdicts, and for a caller that is allowed by name, the filter looks them up from the narrowest to the
//! widest. Any other caller's name is not in the filter, which therefore cannot tell what has become of it.

use envoy_types::pb::envoy::config::core::v3::{RuntimeFractionalPercent, TypedExtensionConfig};
use envoy_types::pb::envoy::config::listener::v3::{Filter, filter::ConfigType};
use envoy_types::pb::envoy::config::rbac::v3::{Action, rbac};
use envoy_types::pb::envoy::extensions::filters::network::rbac::v3::{Rbac, rbac::EnforcementType};
use envoy_types::pb::envoy::extensions::matching::common_inputs::ssl::v3::UriSanInput;
use envoy_types::pb::envoy::extensions::matching::input_matchers::runtime_fraction::v3::RuntimeFraction;
use envoy_types::pb::envoy::service::runtime::v3::Runtime;
use envoy_types::pb::envoy::r#type::matcher::v3::string_matcher::MatchPattern;
use envoy_types::pb::envoy::r#type::v3::FractionalPercent;
use envoy_types::pb::google::protobuf::{Any, Struct, Value, value};
use envoy_types::pb::xds::core::v3 as core;
use envoy_types::pb::xds::r#type::matcher::v3::matcher::matcher_list::predicate::{
    MatchType, PredicateList, SinglePredicate, single_predicate,
};
use envoy_types::pb::xds::r#type::matcher::v3::matcher::matcher_list::{FieldMatcher, Predicate};
use envoy_types::pb::xds::r#type::matcher::v3::matcher::{MatcherList, MatcherType, OnMatch, on_match};
use envoy_types::pb::xds::r#type::matcher::v3::{Matcher, StringMatcher, string_matcher};
use envoy_types::util::pack_any;
use legation_resources::mesh::intentions::{Breadth, Origin, Party};

use crate::generate::callers::{Callers, Ids};
use crate::generate::filter_parts::discovered;
use crate::generate::parts;
use crate::resources::RUNTIME_LAYER;

/// Envoy ties a filter's name to one type, so the name says which protocol this is for.
const NAME: &str = "intentions.tcp";

/// The filter's place in a listener. A `scope` tells apart the services of one proxy.
pub(in crate::generate) fn reference(scope: &str) -> Filter {
    let config_type = Some(ConfigType::ConfigDiscovery(discovered::<Rbac>()));
    Filter { name: format!("{NAME}{scope}"), config_type }
}

pub(in crate::generate) fn filter(scope: &str, callers: &Callers) -> TypedExtensionConfig {
    let mut verdicts = Vec::from_iter(&callers.verdicts);
    verdicts.sort_by_key(|(party, _)| party.breadth());
    let rules = verdicts.into_iter().filter_map(|(party, &allowed)| {
        let is_by_name = allowed && party.breadth() == Breadth::Service;
        Some((is(callers.realms.ids_of(party)?), if is_by_name { look_up(scope, party) } else { verdict(allowed) }))
    });
    // A peer's roots also sign for its other partitions, which are no peers.
    let strangers = callers.realms.trust_domains().skip(1).map(|domain| (is(Ids::of_domain(domain)), verdict(false)));
    let config = Rbac {
        matcher: Some(first_match(rules.chain(strangers), callers.allow_others)),
        stat_prefix: "connect_authz".into(),
        enforcement_type: EnforcementType::Continuous.into(),
        ..Default::default()
    };
    TypedExtensionConfig { name: format!("{NAME}{scope}"), typed_config: Some(pack_any(config)) }
}

/// The verdicts, for the filters of the connections that are open.
pub(in crate::generate) fn runtime_keys(scope: &str, callers: &Callers) -> Vec<String> {
    let keys = callers.verdicts.iter().map(|(party, &allowed)| key(scope, party, allowed));
    keys.chain((!callers.allow_others).then(|| deny_others(scope))).collect()
}

pub(in crate::generate) fn runtime(keys: Vec<String>) -> Any {
    let entries = keys.into_iter().map(|key| {
        let always = Value { kind: Some(value::Kind::NumberValue(100.0)) };
        Runtime { layer: Some(Struct { fields: [(key, always)].into() }), ..Default::default() }
    });
    parts::pack_in_order(Runtime { name: RUNTIME_LAYER.into(), layer: Some(Struct::default()) }, entries)
}

fn key(scope: &str, Party { origin, partition, namespace, name }: &Party, allowed: bool) -> String {
    let place = if let Origin::Peer(peer) = origin { &format!("peer:{peer}") } else { partition };
    format!("legation.intentions{scope}.{}.{place}/{namespace}/{name}", if allowed { "allow" } else { "deny" })
}

/// Present in the runtime if the default is to deny.
fn deny_others(scope: &str) -> String {
    format!("legation.intentions{scope}.deny_others")
}

fn look_up(scope: &str, caller: &Party) -> OnMatch {
    let keys = Breadth::ALL
        .map(|breadth| [true, false].map(|allowed| (key(scope, &caller.widened(breadth), allowed), allowed)));
    // A peer that may call has a verdict of its own, so one that has none no longer may.
    let keys = keys.into_iter().flatten().chain([(deny_others(scope), false)]);
    let rules = keys.map(|(key, allowed)| (is_set(key), verdict(allowed)));
    let matcher = first_match(rules, caller.origin == Origin::Here);
    OnMatch { on_match: Some(on_match::OnMatch::Matcher(matcher.into())), ..Default::default() }
}

fn first_match(rules: impl Iterator<Item = (Predicate, OnMatch)>, allow_otherwise: bool) -> Matcher {
    let rule = |(predicate, on_match)| FieldMatcher { predicate: Some(predicate), on_match: Some(on_match) };
    let matchers = Vec::from_iter(rules.map(rule));
    Matcher {
        // Envoy rejects an empty list.
        matcher_type: (!matchers.is_empty()).then_some(MatcherType::MatcherList(MatcherList { matchers })),
        on_no_match: Some(verdict(allow_otherwise).into()),
    }
}

fn verdict(allowed: bool) -> OnMatch {
    let (name, action) = if allowed { ("allow", rbac::Action::Allow) } else { ("deny", rbac::Action::Deny) };
    let action = extension(name, pack_any(Action { name: name.into(), action: action.into() }));
    OnMatch { on_match: Some(on_match::OnMatch::Action(action)), ..Default::default() }
}

fn is(ids: Ids) -> Predicate {
    let end = |pattern| {
        let match_pattern = match pattern {
            MatchPattern::Prefix(prefix) => Some(string_matcher::MatchPattern::Prefix(prefix)),
            MatchPattern::Suffix(suffix) => Some(string_matcher::MatchPattern::Suffix(suffix)),
            _ => None,
        };
        of_caller(single_predicate::Matcher::ValueMatch(StringMatcher { ignore_case: true, match_pattern }))
    };
    match <[_; 1]>::try_from(Vec::from_iter(ids.ends().map(end))) {
        Ok([only]) => only,
        Err(predicate) => Predicate { match_type: Some(MatchType::AndMatcher(PredicateList { predicate })) },
    }
}

fn is_set(runtime_key: String) -> Predicate {
    let fraction = RuntimeFractionalPercent { default_value: Some(FractionalPercent::default()), runtime_key };
    let config = pack_any(RuntimeFraction { runtime_fraction: Some(fraction), seed: 0 });
    of_caller(single_predicate::Matcher::CustomMatch(extension("runtime", config)))
}

fn of_caller(matcher: single_predicate::Matcher) -> Predicate {
    let single = SinglePredicate { input: Some(extension("caller", pack_any(UriSanInput {}))), matcher: Some(matcher) };
    Predicate { match_type: Some(MatchType::SinglePredicate(single)) }
}

fn extension(name: &str, config: Any) -> core::TypedExtensionConfig {
    core::TypedExtensionConfig { name: name.into(), typed_config: Some(config) }
}
