//! What Envoy makes of the encoded resources. The tests with real Envoys check the same against the real thing.

use std::collections::BTreeMap;

use envoy_types::pb::envoy::config::core::v3::{TypedExtensionConfig, data_source::Specifier};
use envoy_types::pb::envoy::config::rbac::v3::{Action, Principal, principal::Identifier, rbac};
use envoy_types::pb::envoy::config::route::v3::{HeaderMatcher, header_matcher::HeaderMatchSpecifier};
use envoy_types::pb::envoy::extensions::filters::{http::rbac::v3 as http, network::rbac::v3 as network};
use envoy_types::pb::envoy::extensions::matching::input_matchers::runtime_fraction::v3::RuntimeFraction;
use envoy_types::pb::envoy::extensions::string_matcher::lua::v3::Lua;
use envoy_types::pb::envoy::service::runtime::v3::Runtime;
use envoy_types::pb::envoy::r#type::matcher::v3::{
    MetadataMatcher, StringMatcher, metadata_matcher::path_segment::Segment, path_matcher,
    string_matcher::MatchPattern, value_matcher,
};
use envoy_types::pb::google::protobuf::{Any, Struct};
use envoy_types::pb::xds::r#type::matcher::v3::matcher::matcher_list::Predicate;
use envoy_types::pb::xds::r#type::matcher::v3::matcher::matcher_list::predicate::{MatchType, single_predicate};
use envoy_types::pb::xds::r#type::matcher::v3::matcher::{MatcherType, on_match::OnMatch};
use envoy_types::pb::xds::r#type::matcher::v3::{Matcher, string_matcher};
use legation_resources::mesh::request::HttpRequest;
use prost::Name;
use regex_lite::Regex;

fn unpack<M: Name + Default>(any: Option<&Any>) -> M {
    assert_eq!(any.unwrap().type_url, M::type_url());
    M::decode(&any.unwrap().value[..]).unwrap()
}

fn matches(matcher: &StringMatcher, text: &str) -> bool {
    let cased = |text: &str| if matcher.ignore_case { text.to_ascii_lowercase() } else { text.to_owned() };
    match matcher.match_pattern.as_ref().unwrap() {
        MatchPattern::Exact(whole) => cased(text) == cased(whole),
        MatchPattern::Prefix(prefix) => cased(text).starts_with(&cased(prefix)),
        MatchPattern::Suffix(suffix) => cased(text).ends_with(&cased(suffix)),
        MatchPattern::Contains(part) => cased(text).contains(&cased(part)),
        MatchPattern::SafeRegex(it) => Regex::new(&format!("^(?:{})$", it.regex)).unwrap().is_match(text),
        MatchPattern::Custom(custom) => script_matches(&unpack(custom.typed_config.as_ref()), text),
    }
}

/// Reads the script's table, and does with it what its function does.
fn script_matches(lua: &Lua, id: &str) -> bool {
    let Some(Specifier::InlineString(script)) = &lua.source_code.as_ref().unwrap().specifier else { panic!("{lua:?}") };
    let entries = script.lines().filter_map(|line| line.strip_prefix("[\"")?.split_once("\"] = "));
    let (verdicts, id) = (BTreeMap::from_iter(entries), id.to_ascii_lowercase());
    let parts = Vec::from_iter(id.rsplitn(6, '/'));
    let [service, "svc", _, "dc", namespace, partition] = parts[..] else { panic!("{id}") };
    let namespace = format!("{partition}/{namespace}/dc/");
    let keys = [format!("{namespace}/svc/{service}"), namespace, format!("{partition}/")];
    let found = keys.iter().find_map(|key| verdicts.get(key.as_str()));
    found.map_or(script.lines().next().unwrap().ends_with("true"), |verdict| *verdict == "true,")
}

pub(super) struct Handshake(Vec<StringMatcher>);

impl Handshake {
    pub(super) fn new(matchers: Vec<StringMatcher>) -> Self {
        assert!(!matchers.is_empty(), "Envoy would admit everybody");
        Self(matchers)
    }

    pub(super) fn admits(&self, id: &str) -> bool {
        self.0.iter().any(|matcher| matches(matcher, id))
    }
}

pub(super) struct Network(Matcher, Struct);

impl Network {
    pub(super) fn new(filter: &TypedExtensionConfig, runtime: &Any) -> Self {
        let filter: network::Rbac = unpack(filter.typed_config.as_ref());
        Self(filter.matcher.unwrap(), unpack::<Runtime>(Some(runtime)).layer.unwrap())
    }

    pub(super) fn admits(&self, id: &str) -> bool {
        self.run(&self.0, id)
    }

    fn run(&self, matcher: &Matcher, id: &str) -> bool {
        let found = matcher.matcher_type.as_ref().and_then(|kind| {
            let MatcherType::MatcherList(list) = kind else { panic!("{kind:?}") };
            list.matchers.iter().find(|rule| self.holds(rule.predicate.as_ref().unwrap(), id))?.on_match.as_ref()
        });
        match found.or(matcher.on_no_match.as_deref()).unwrap().on_match.as_ref().unwrap() {
            OnMatch::Matcher(inner) => self.run(inner, id),
            OnMatch::Action(action) => unpack::<Action>(action.typed_config.as_ref()).action() == rbac::Action::Allow,
        }
    }

    fn holds(&self, predicate: &Predicate, id: &str) -> bool {
        let single = match predicate.match_type.as_ref().unwrap() {
            MatchType::AndMatcher(all) => return all.predicate.iter().all(|each| self.holds(each, id)),
            MatchType::SinglePredicate(single) => single.matcher.as_ref().unwrap(),
            other => panic!("{other:?}"),
        };
        match single {
            single_predicate::Matcher::CustomMatch(custom) => {
                let fraction = unpack::<RuntimeFraction>(custom.typed_config.as_ref()).runtime_fraction.unwrap();
                self.1.fields.contains_key(&fraction.runtime_key)
            }
            single_predicate::Matcher::ValueMatch(value) => {
                let pattern = match value.match_pattern.clone().unwrap() {
                    string_matcher::MatchPattern::Prefix(prefix) => MatchPattern::Prefix(prefix),
                    string_matcher::MatchPattern::Suffix(suffix) => MatchPattern::Suffix(suffix),
                    other => panic!("{other:?}"),
                };
                matches(&StringMatcher { ignore_case: value.ignore_case, match_pattern: Some(pattern) }, id)
            }
        }
    }
}

pub(super) struct Http(Vec<Principal>);

impl Http {
    pub(super) fn new(filter: &TypedExtensionConfig) -> Self {
        let rules = unpack::<http::Rbac>(filter.typed_config.as_ref()).rules.unwrap();
        assert_eq!(rules.action(), rbac::Action::Allow);
        Self(rules.policies.into_values().flat_map(|policy| policy.principals).collect())
    }

    pub(super) fn admits(&self, id: &str, request: &HttpRequest) -> bool {
        self.0.iter().any(|principal| covers(principal, id, request))
    }
}

fn covers(principal: &Principal, id: &str, request: &HttpRequest) -> bool {
    match principal.identifier.as_ref().unwrap() {
        Identifier::Any(true) => true,
        Identifier::AndIds(set) if !set.ids.is_empty() => set.ids.iter().all(|each| covers(each, id, request)),
        Identifier::OrIds(set) if !set.ids.is_empty() => set.ids.iter().any(|each| covers(each, id, request)),
        Identifier::NotId(inner) => !covers(inner, id, request),
        // Any of a certificate's names will do. A test gives several with spaces between them.
        Identifier::Authenticated(name) => id.split(' ').any(|id| matches(name.principal_name.as_ref().unwrap(), id)),
        Identifier::UrlPath(path) => {
            let path_matcher::Rule::Path(matcher) = path.rule.as_ref().unwrap();
            matches(matcher, request.path.split('?').next().unwrap())
        }
        Identifier::Header(header) => has_header(header, request),
        Identifier::SourcedMetadata(sourced) => has_metadata(sourced.metadata_matcher.as_ref().unwrap(), request),
        other => panic!("{other:?}"),
    }
}

fn has_header(header: &HeaderMatcher, request: &HttpRequest) -> bool {
    let named = request.headers.iter().filter(|(name, _)| name.eq_ignore_ascii_case(&header.name));
    let method = (header.name == ":method").then_some(request.method.as_str());
    let values = Vec::from_iter(named.map(|(_, value)| value.as_str()).chain(method));
    match header.header_match_specifier.as_ref().unwrap() {
        HeaderMatchSpecifier::PresentMatch(true) => values.is_empty() == header.invert_match,
        HeaderMatchSpecifier::StringMatch(matcher) => {
            !values.is_empty() && values.iter().any(|value| matches(matcher, value)) != header.invert_match
        }
        other => panic!("{other:?}"),
    }
}

fn has_metadata(matcher: &MetadataMatcher, request: &HttpRequest) -> bool {
    let keys = Vec::from_iter(matcher.path.iter().map(|step| {
        let Segment::Key(key) = step.segment.clone().unwrap();
        key
    }));
    let claims = |part: &str| request.jwts.get(keys[0].strip_prefix(part).unwrap());
    match matcher.value.as_ref().unwrap().match_pattern.as_ref().unwrap() {
        value_matcher::MatchPattern::PresentMatch(true) => claims("jwt_header_").is_some(),
        value_matcher::MatchPattern::StringMatch(text) => {
            claims("jwt_payload_").and_then(|claims| claims.get(&keys[1..])).is_some_and(|value| matches(text, value))
        }
        other => panic!("{other:?}"),
    }
}
