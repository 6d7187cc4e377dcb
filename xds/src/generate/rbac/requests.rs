//! Intentions for HTTP, judged at every request by the rules of that moment.

use envoy_types::pb::envoy::config::core::v3::TypedExtensionConfig;
use envoy_types::pb::envoy::config::rbac::v3::principal::{Authenticated, Identifier};
use envoy_types::pb::envoy::config::rbac::v3::{self as rbac, Permission, Policy, SourcedMetadata, permission};
use envoy_types::pb::envoy::config::route::v3::{HeaderMatcher, header_matcher::HeaderMatchSpecifier};
use envoy_types::pb::envoy::extensions::filters::http::rbac::v3::{Rbac, RbacPerRoute};
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::HttpFilter;
use envoy_types::pb::envoy::r#type::matcher::v3::string_matcher::MatchPattern;
use envoy_types::pb::envoy::r#type::matcher::v3::{PathMatcher, RegexMatcher, StringMatcher, path_matcher};
use envoy_types::pb::google::protobuf::Any;
use envoy_types::util::pack_any;
use legation_resources::mesh::intentions::{Breadth, Decision, Intention, Intentions, Verdict};
use legation_resources::mesh::{
    HeaderMatch, HttpPermission, IntentionAction, IntentionPermission, JwtRequirement, RequiredProvider,
};

use super::logic::{Logic, Step};
use crate::generate::callers::{Ids, Realms};
use crate::generate::filter_parts::http_filter_reference;
use crate::generate::{filter_parts, jwt, parts};

const NAME: &str = "intentions.http";

/// The filter's place in a listener.
pub(in crate::generate) fn reference(scope: &str) -> HttpFilter {
    http_filter_reference::<Rbac>(format!("{NAME}{scope}"))
}

pub(in crate::generate) fn filter(scope: &str, intentions: &Intentions, realms: &Realms) -> TypedExtensionConfig {
    let (settled, default_allow) = (intentions.settled(), intentions.default_allow);
    let tiers = Breadth::ALL.into_iter().map(|breadth| {
        let parties = settled.iter().filter(|(party, _)| party.breadth() == breadth);
        Step::apart(parties.filter_map(|(party, decision)| {
            Some(Step::new(is(realms.ids_of(party)?), outcome(decision, default_allow)))
        }))
    });
    // A connection outlasts its peer's export, so the default is only for those who could connect now.
    let by_default = Step::new(Logic::any(realms.everyone().map(is)), Logic::fixed(default_allow));
    let steps =
        [Step::new(is_of_two_domains(realms), Logic::fixed(false))].into_iter().chain(tiers).chain([by_default]);
    let typed_config = Some(pack_any(allowing("intentions", Step::first_match(steps, false))));
    TypedExtensionConfig { name: format!("{NAME}{scope}"), typed_config }
}

/// A filter that refuses nothing, unless a route has it [`demand`] something.
pub(in crate::generate) fn for_routes() -> HttpFilter {
    filter_parts::http("rbac", pack_any(Rbac::default()))
}

/// What has a route refuse the requests that fail any of these.
pub(in crate::generate) fn demand(jwts: &[&JwtRequirement]) -> (String, Any) {
    let rbac = Some(allowing("jwt", Logic::all(jwts.iter().map(|jwt| carries(Some(jwt))))));
    (for_routes().name, pack_any(RbacPerRoute { rbac }))
}

fn allowing(name: &str, condition: Logic) -> Rbac {
    let policy = Policy {
        permissions: vec![Permission { rule: Some(permission::Rule::Any(true)) }],
        principals: vec![condition.into_principal()],
        ..Default::default()
    };
    let policies = [(name.to_owned(), policy)].into();
    let rules = Some(rbac::Rbac { action: rbac::rbac::Action::Allow.into(), policies, ..Default::default() });
    Rbac { rules, ..Default::default() }
}

fn is(ids: Ids) -> Logic {
    let end = |pattern| Identifier::Authenticated(Authenticated { principal_name: Some(parts::in_any_case(pattern)) });
    Logic::all(ids.ends().map(end).map(Logic::is))
}

/// The handshake picks the roots by a certificate's first name, and [`is`] matches any of its names. So a peer's CA
/// could add one of another cluster's. Two different domains differ in some bit of their places in the list.
fn is_of_two_domains(realms: &Realms) -> Logic {
    let domains = Vec::from_iter(realms.trust_domains());
    let with = |bit: u32, value| {
        let those = domains.iter().enumerate().filter(|(place, _)| place >> bit & 1 == value);
        Logic::any(those.map(|(_, domain)| is(Ids::of_domain(domain))))
    };
    Logic::any((0..domains.len().next_power_of_two().ilog2()).map(|bit| Logic::all([with(bit, 0), with(bit, 1)])))
}

/// When a request is allowed, from a caller for whom this is the decision.
fn outcome(decision: &Decision, default_allow: bool) -> Logic {
    let (Verdict::ByRequest, Some(Intention { source, jwt, .. })) = (decision.verdict, decision.intention) else {
        return Logic::fixed(decision.verdict == Verdict::Allow);
    };
    let step = |permission: &IntentionPermission| {
        let condition = Logic::all(permission.http.iter().map(fits).chain([carries(permission.jwt.as_ref())]));
        Step::new(condition, Logic::fixed(permission.action() == IntentionAction::Allow))
    };
    let otherwise = source.action() == IntentionAction::Allow || default_allow;
    Logic::all([carries(jwt), Step::first_match(source.permissions.iter().map(step), otherwise)])
}

fn fits(http: &HttpPermission) -> Logic {
    let paths = [given(&http.path_exact, MatchPattern::Exact), given(&http.path_prefix, MatchPattern::Prefix)];
    let paths = paths.into_iter().chain([given(&http.path_regex, regex)]).flatten().map(|pattern| {
        let path = StringMatcher { ignore_case: false, match_pattern: Some(pattern) };
        Logic::is(Identifier::UrlPath(PathMatcher { rule: Some(path_matcher::Rule::Path(path)) }))
    });
    let method =
        |name: &String| has(&HeaderMatch { name: ":method".into(), exact: name.clone(), ..Default::default() });
    let methods = (!http.methods.is_empty()).then(|| Logic::any(http.methods.iter().map(method)));
    Logic::all(paths.chain(methods).chain(http.header.iter().map(has)))
}

fn has(header: &HeaderMatch) -> Logic {
    let pattern = given(&header.exact, MatchPattern::Exact)
        .or_else(|| given(&header.prefix, MatchPattern::Prefix))
        .or_else(|| given(&header.suffix, MatchPattern::Suffix))
        .or_else(|| given(&header.contains, MatchPattern::Contains))
        .or_else(|| (!header.regex.is_empty()).then(|| regex(header.whole_regex())));
    let test = pattern.map_or(HeaderMatchSpecifier::PresentMatch(true), |pattern| {
        HeaderMatchSpecifier::StringMatch(parts::text_matcher(pattern, header.ignore_case))
    });
    Logic::is(Identifier::Header(HeaderMatcher {
        name: header.name.clone(),
        invert_match: header.invert,
        header_match_specifier: Some(test),
        ..Default::default()
    }))
}

fn carries(requirement: Option<&JwtRequirement>) -> Logic {
    let Some(JwtRequirement { providers }) = requirement.filter(|jwt| !jwt.providers.is_empty()) else {
        return Logic::fixed(true);
    };
    let metadata = |matcher| SourcedMetadata { metadata_matcher: Some(matcher), ..Default::default() };
    let from = |provider: &RequiredProvider| {
        Logic::all(jwt::traces(provider).map(metadata).map(Identifier::SourcedMetadata).map(Logic::is))
    };
    Logic::any(providers.iter().map(from))
}

fn given(text: &str, pattern: fn(String) -> MatchPattern) -> Option<MatchPattern> {
    (!text.is_empty()).then(|| pattern(text.into()))
}

fn regex(regex: String) -> MatchPattern {
    MatchPattern::SafeRegex(RegexMatcher { regex, ..Default::default() })
}
