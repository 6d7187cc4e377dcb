//! `service-router`.

use std::collections::BTreeSet;

use legation_proto::{Access, Problems, Refusal, Resource, ResourceType, Resources, Scope, acl::Authorizer};

use super::{Link, Stage, Steering, check_pattern, fields};
use crate::mesh::{HeaderMatch, HttpMatch, QueryParamMatch, Route, RouteDestination, ServiceRouter};

const MAX_ROUTES: usize = 1024;
/// The headers, or the parameters, that one route looks at.
const MAX_MATCHES: usize = 32;
const METHODS: [&str; 9] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "CONNECT", "OPTIONS", "TRACE"];
const RETRY_CONDITIONS: [&str; 13] = [
    "5xx",
    "gateway-error",
    "reset",
    "reset-before-request",
    "connect-failure",
    "envoy-ratelimited",
    "retriable-4xx",
    "refused-stream",
    "cancelled",
    "deadline-exceeded",
    "internal",
    "resource-exhausted",
    "unavailable",
];

impl ResourceType for ServiceRouter {
    const TYPE_NAME: &'static str = "mesh.v1.ServiceRouter";
    const SCOPE: Scope = Scope::Namespace;
    const REPLICATED: bool = true;

    fn mutate(&mut self) {
        let matches = self.routes.iter_mut().filter_map(|route| route.r#match.as_mut()?.http.as_mut());
        matches.flat_map(|http| &mut http.methods).for_each(|method| method.make_ascii_uppercase());
    }

    fn validate(&self, name: &str, problems: &mut Problems) {
        fields::service_name("Name", name, problems);
        if !fields::at_most("Routes", self.routes.len(), MAX_ROUTES, problems) {
            return;
        }
        for (number, Route { r#match, destination }) in self.routes.iter().enumerate() {
            let http = r#match.as_ref().and_then(|all| all.http.as_ref());
            if let Some(http) = http {
                validate_match(&format!("Routes[{number}].Match.HTTP"), http, problems);
            }
            if let Some(destination) = destination {
                let has_prefix = http.is_some_and(|http| !http.path_exact.is_empty() || !http.path_prefix.is_empty());
                validate_destination(&format!("Routes[{number}].Destination"), destination, has_prefix, problems);
            }
        }
    }

    fn authorize(resource: &Resource, data: Option<&Self>, access: Access, caller: &Authorizer) -> Result<(), Refusal> {
        super::authorize(resource, data, access, caller)
    }

    fn prepare(&mut self, resource: &mut Resource, _: Option<&Self>, _: &dyn Resources) -> Result<(), Refusal> {
        super::prepare(self, resource)
    }
}

impl Route {
    /// Which requests it takes, in a few words.
    pub fn summary(&self) -> String {
        let Some(http) = self.r#match.as_ref().and_then(|it| it.http.as_ref()) else { return "any request".into() };
        let paths = [("", &http.path_exact, ""), ("", &http.path_prefix, "*"), ("~", &http.path_regex, "")];
        let path = paths.into_iter().find(|(_, path, _)| !path.is_empty());
        let path = path.map_or("/*".into(), |(before, path, after)| format!("{before}{path}{after}"));
        let headers = http.header.iter().map(|header| format!(" by the header {}", header.name));
        let parameters = http.query_param.iter().map(|parameter| format!(" by the parameter {}", parameter.name));
        format!("{} {path}{}", http.methods.join("|"), String::from_iter(headers.chain(parameters))).trim().into()
    }
}

impl Steering for ServiceRouter {
    fn links(&self) -> Vec<Link<'_>> {
        let destinations = self.routes.iter().filter_map(|route| route.destination.as_ref());
        Vec::from_iter(destinations.map(
            |RouteDestination { service, service_subset, namespace, partition, .. }| Link {
                service,
                namespace,
                partition,
                stage: Stage::of_call_to(service_subset),
            },
        ))
    }
}

pub(crate) fn validate_match(at: &str, http: &HttpMatch, problems: &mut Problems) {
    let HttpMatch { path_exact, path_prefix, path_regex, header, query_param, methods, .. } = http;
    problems.require(given(&[path_exact, path_prefix, path_regex]) <= 1, || {
        format!("{at} takes only one of PathExact, PathPrefix and PathRegex")
    });
    for (field, path) in [("PathExact", path_exact), ("PathPrefix", path_prefix)] {
        problems.require(path.is_empty() || path.starts_with('/'), || format!("{at}.{field} must start with /"));
        fields::header_text(&format!("{at}.{field}"), path, problems);
    }
    pattern(&format!("{at}.PathRegex"), path_regex, problems);
    if fields::at_most(&format!("{at}.Header"), header.len(), MAX_MATCHES, problems) {
        for (number, HeaderMatch { name, present, exact, prefix, suffix, contains, regex, .. }) in (0..).zip(header) {
            let at = format!("{at}.Header[{number}]");
            fields::header_name(&format!("{at}.Name"), name, problems);
            problems.require(usize::from(*present) + given(&[exact, prefix, suffix, contains, regex]) == 1, || {
                format!("{at} needs exactly one of Present, Exact, Prefix, Suffix, Contains and Regex")
            });
            pattern(&format!("{at}.Regex"), regex, problems);
        }
    }
    if fields::at_most(&format!("{at}.QueryParam"), query_param.len(), MAX_MATCHES, problems) {
        for (number, QueryParamMatch { name, present, exact, regex }) in (0..).zip(query_param) {
            let at = format!("{at}.QueryParam[{number}]");
            problems.name(&format!("{at}.Name"), name);
            problems.require(usize::from(*present) + given(&[exact, regex]) == 1, || {
                format!("{at} needs exactly one of Present, Exact and Regex")
            });
            pattern(&format!("{at}.Regex"), regex, problems);
        }
    }
    words(&format!("{at}.Methods"), methods, &METHODS, problems);
    problems.require(BTreeSet::from_iter(methods).len() == methods.len(), || format!("{at}.Methods has one twice"));
}

pub(crate) fn validate_destination(at: &str, to: &RouteDestination, has_prefix: bool, problems: &mut Problems) {
    fields::reference(at, [&to.service, &to.service_subset, &to.namespace], problems);
    problems.require(has_prefix || to.prefix_rewrite.is_empty(), || {
        format!("{at}.PrefixRewrite needs a match on PathExact or PathPrefix")
    });
    fields::header_text(&format!("{at}.PrefixRewrite"), &to.prefix_rewrite, problems);
    for (field, timeout) in [("RequestTimeout", to.request_timeout), ("IdleTimeout", to.idle_timeout)] {
        // A negative one lifts the limit.
        let limit = timeout.filter(|timeout| timeout.seconds > 0 || (timeout.seconds == 0 && timeout.nanos >= 0));
        fields::duration(&format!("{at}.{field}"), limit, problems);
    }
    words(&format!("{at}.RetryOn"), &to.retry_on, &RETRY_CONDITIONS, problems);
    problems.require(to.retry_on_status_codes.iter().all(|code| (100..600).contains(code)), || {
        format!("{at}.RetryOnStatusCodes must be from 100 to 599")
    });
    fields::header_changes(at, [&to.request_headers, &to.response_headers], problems);
}

fn given(texts: &[&String]) -> usize {
    texts.iter().filter(|text| !text.is_empty()).count()
}

fn pattern(at: &str, text: &str, problems: &mut Problems) {
    if let Some(Err(cause)) = (!text.is_empty()).then(|| check_pattern(text)) {
        problems.require(false, || format!("{at} {cause}"));
    }
}

fn words(at: &str, words: &[String], known: &[&str], problems: &mut Problems) {
    if let Some(unknown) = words.iter().find(|word| !known.contains(&word.as_str())) {
        problems.require(false, || format!("{at}: {unknown:?} is not one of {}", known.join(", ")));
    }
}
