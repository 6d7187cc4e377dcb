//! Picking a chain by what the application dialled.
//!
//! Envoy's matcher of address ranges is not stable yet, and a map has no stable encoding: so this is a list.

use envoy_types::pb::envoy::extensions::matching::common_inputs::network::v3::{
    DestinationIpInput, DestinationPortInput, ServerNameInput, TransportProtocolInput,
};
use envoy_types::pb::google::protobuf::StringValue;
use envoy_types::pb::xds::core::v3::TypedExtensionConfig;
use envoy_types::pb::xds::r#type::matcher::v3::matcher::matcher_list::predicate::{
    MatchType, PredicateList, SinglePredicate, single_predicate,
};
use envoy_types::pb::xds::r#type::matcher::v3::matcher::matcher_list::{FieldMatcher, Predicate};
use envoy_types::pb::xds::r#type::matcher::v3::matcher::{MatcherList, MatcherType, OnMatch, on_match};
use envoy_types::pb::xds::r#type::matcher::v3::{Matcher, StringMatcher, string_matcher::MatchPattern};
use envoy_types::util::pack_any;

pub(super) enum Test {
    Ip(String),
    IpPrefix(String),
    Port(u32),
    ServerName(String),
    /// It does not begin with a TLS hello.
    Plain,
}

/// A chain, for the connections that pass some tests.
pub(super) struct Rule(FieldMatcher);

impl Rule {
    pub(super) fn new(tests: impl IntoIterator<Item = Test>, chain: &str) -> Self {
        let predicate = match <[_; 1]>::try_from(Vec::from_iter(tests.into_iter().map(predicate))) {
            Ok([only]) => only,
            Err(predicate) => Predicate { match_type: Some(MatchType::AndMatcher(PredicateList { predicate })) },
        };
        Self(FieldMatcher { predicate: Some(predicate), on_match: Some(choose(chain)) })
    }
}

pub(super) fn first_of(rules: Vec<Rule>, otherwise: &str) -> Matcher {
    let matchers = rules.into_iter().map(|Rule(rule)| rule).collect();
    Matcher {
        matcher_type: Some(MatcherType::MatcherList(MatcherList { matchers })),
        on_no_match: Some(choose(otherwise).into()),
    }
}

fn predicate(test: Test) -> Predicate {
    let (name, input, pattern) = match test {
        Test::Ip(ip) => ("ip", pack_any(DestinationIpInput {}), MatchPattern::Exact(ip)),
        Test::IpPrefix(start) => ("ip", pack_any(DestinationIpInput {}), MatchPattern::Prefix(start)),
        Test::Port(port) => ("port", pack_any(DestinationPortInput {}), MatchPattern::Exact(port.to_string())),
        Test::ServerName(name) => ("name", pack_any(ServerNameInput {}), MatchPattern::Exact(name)),
        Test::Plain => ("transport", pack_any(TransportProtocolInput {}), MatchPattern::Exact("raw_buffer".into())),
    };
    let input = Some(TypedExtensionConfig { name: name.into(), typed_config: Some(input) });
    let matcher =
        single_predicate::Matcher::ValueMatch(StringMatcher { ignore_case: false, match_pattern: Some(pattern) });
    Predicate { match_type: Some(MatchType::SinglePredicate(SinglePredicate { input, matcher: Some(matcher) })) }
}

fn choose(chain: &str) -> OnMatch {
    let typed_config = Some(pack_any(StringValue { value: chain.into() }));
    let action = on_match::OnMatch::Action(TypedExtensionConfig { name: "chain".into(), typed_config });
    OnMatch { on_match: Some(action), ..Default::default() }
}
