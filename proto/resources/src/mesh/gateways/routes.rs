//! `http-route` and `tcp-route`. A rule is checked and served as the routes of a service's router are.

use legation_proto::{
    Access, Problems, Reference, Refusal, Resource, ResourceType, Resources, Scope, Subject, Tenancy, acl::Authorizer,
};

use super::{MAX_HOSTS, MAX_LISTENERS};
use crate::mesh::{
    Backend, EntryReference, HeaderChanges, HeaderMatch, HttpMatch, HttpRoute, HttpRule, JwtRequirement, MatchKind,
    NamedMatch, ProxyDefaults, QueryParamMatch, ResponseFilters, Route, RouteDestination, RouteMatch, RuleFilters,
    RuleMatch, ServiceDefaults, TcpRoute,
    routing::{at_most, header_changes, service_name, validate_destination, validate_match},
    service_id::ServiceId,
};

const MAX_RULES: usize = 256;
/// The matches, or the services, of one rule.
const MAX_ITEMS: usize = 64;
/// With a split behind each service, the sum of all the shares must fit Envoy's 32 bits.
const MAX_WEIGHT: u32 = 1_000_000;

impl ResourceType for HttpRoute {
    const TYPE_NAME: &'static str = "mesh.v1.HttpRoute";
    const SCOPE: Scope = Scope::Namespace;
    const REPLICATED: bool = true;

    fn mutate(&mut self) {
        self.parents.iter_mut().for_each(EntryReference::default_to_gateway);
        self.hostnames.iter_mut().for_each(|hostname| hostname.make_ascii_lowercase());
        for rule in &mut self.rules {
            rule.matches.iter_mut().for_each(|matching| matching.method.make_ascii_uppercase());
            rule.services.iter_mut().for_each(|service| service.weight = service.weight.max(1));
        }
    }

    fn validate(&self, _: &str, problems: &mut Problems) {
        validate_parents(&self.parents, problems);
        at_most("Hostnames", self.hostnames.len(), MAX_HOSTS, problems);
        self.hostnames.iter().take(MAX_HOSTS).for_each(|hostname| super::host_pattern("Hostnames", hostname, problems));
        at_most("Rules", self.rules.len(), MAX_RULES, problems);
        for (number, rule) in self.rules.iter().take(MAX_RULES).enumerate() {
            rule.find_problems(&format!("Rules[{number}]"), problems);
        }
    }

    fn authorize(resource: &Resource, _: Option<&Self>, access: Access, caller: &Authorizer) -> Result<(), Refusal> {
        caller.require(Subject::Mesh.at(access).within(&resource.tenancy))
    }

    fn prepare(&mut self, resource: &mut Resource, _: Option<&Self>, _: &dyn Resources) -> Result<(), Refusal> {
        let services = self.rules.iter().flat_map(|rule| &rule.services).map(|service| &service.partition);
        super::stay_within(resource, self.parents.iter().map(|parent| &parent.partition).chain(services))
    }

    fn references(&self, route: &Resource) -> Vec<Reference> {
        let (home, services) = (ServiceId::of(route), self.rules.iter().flat_map(|rule| &rule.services));
        let defaults = services.map(|service| {
            let ServiceId { tenancy, name } = home.naming(&service.name, &service.namespace);
            Reference { type_name: ServiceDefaults::TYPE_NAME, tenancy, name }
        });
        let (tenancy, name) = (Tenancy::partition_in(&route.tenancy), ProxyDefaults::NAME.into());
        let providers = self.rules.iter().filter_map(HttpRule::jwt).flat_map(|jwt| jwt.references(&route.tenancy));
        let parents = self.parents.iter().filter_map(|parent| parent.target(route));
        let shared = Reference { type_name: ProxyDefaults::TYPE_NAME, tenancy, name };
        parents.chain(defaults).chain(providers).chain([shared]).collect()
    }
}

impl ResourceType for TcpRoute {
    const TYPE_NAME: &'static str = "mesh.v1.TcpRoute";
    const SCOPE: Scope = Scope::Namespace;
    const REPLICATED: bool = true;

    fn mutate(&mut self) {
        self.parents.iter_mut().for_each(EntryReference::default_to_gateway);
    }

    fn validate(&self, _: &str, problems: &mut Problems) {
        validate_parents(&self.parents, problems);
        problems.require(self.services.len() <= 1, || "a tcp-route has one of Services at most".into());
        self.services.iter().take(1).for_each(|it| validate_service("Services[0]", &it.name, &it.namespace, problems));
    }

    fn authorize(resource: &Resource, _: Option<&Self>, access: Access, caller: &Authorizer) -> Result<(), Refusal> {
        HttpRoute::authorize(resource, None, access, caller)
    }

    fn prepare(&mut self, resource: &mut Resource, _: Option<&Self>, all: &dyn Resources) -> Result<(), Refusal> {
        self.as_http().prepare(resource, None, all)
    }

    fn references(&self, route: &Resource) -> Vec<Reference> {
        self.as_http().references(route)
    }
}

impl TcpRoute {
    /// The route with the same parents, and one rule that sends everything to its service.
    pub fn as_http(&self) -> HttpRoute {
        let services = self.services.iter().cloned().map(|service| Backend {
            name: service.name,
            namespace: service.namespace,
            partition: service.partition,
            ..Backend::default()
        });
        let rules = vec![HttpRule { services: services.collect(), ..HttpRule::default() }];
        HttpRoute { parents: self.parents.clone(), rules, hostnames: Vec::new() }
    }
}

fn validate_parents(parents: &[EntryReference], problems: &mut Problems) {
    at_most("Parents", parents.len(), MAX_LISTENERS, problems);
    for (number, parent) in parents.iter().take(MAX_LISTENERS).enumerate() {
        parent.require_gateway(&format!("Parents[{number}]"), problems);
    }
}

fn validate_service(at: &str, name: &str, namespace: &str, problems: &mut Problems) {
    service_name(&format!("{at}.Name"), name, problems);
    crate::mesh::routing::label(&format!("{at}.Namespace"), namespace, problems);
}

impl HttpRule {
    /// A route for each of its matches, with its filters and no service.
    pub fn routes(&self) -> Vec<Route> {
        let anything = [RuleMatch::default()];
        let route = |matching: &RuleMatch| Route {
            r#match: Some(RouteMatch { http: Some(matching.as_http()) }),
            destination: Some(self.destination()),
        };
        if self.matches.is_empty() { &anything[..] } else { &self.matches }.iter().map(route).collect()
    }

    /// What it asks of a request's JWT, if anything.
    pub fn jwt(&self) -> Option<&JwtRequirement> {
        self.all_filters().find_map(|filters| filters.jwt.as_ref().filter(|jwt| !jwt.providers.is_empty()))
    }

    /// Those of its only service, and then its own.
    fn all_filters(&self) -> impl Iterator<Item = &RuleFilters> {
        let only = self.services.first().filter(|_| self.services.len() == 1);
        only.and_then(|service| service.filters.as_ref()).into_iter().chain(&self.filters)
    }

    fn destination(&self) -> RouteDestination {
        let retries = self.all_filters().find_map(|filters| filters.retry_filter.clone()).unwrap_or_default();
        let timeouts = self.all_filters().find_map(|filters| filters.timeout_filter).unwrap_or_default();
        let [request_headers, response_headers] = merged(&self.filters, &self.response_filters).map(Some);
        RouteDestination {
            prefix_rewrite: self.all_filters().find_map(|filters| filters.url_rewrite.clone()).unwrap_or_default().path,
            request_timeout: timeouts.request_timeout,
            idle_timeout: timeouts.idle_timeout,
            num_retries: retries.num_retries,
            retry_on_connect_failure: retries.retry_on_connect_failure,
            retry_on: retries.retry_on,
            retry_on_status_codes: retries.retry_on_status_codes,
            request_headers,
            response_headers,
            ..RouteDestination::default()
        }
    }

    fn find_problems(&self, at: &str, problems: &mut Problems) {
        if !at_most(at, self.matches.len().max(self.services.len()), MAX_ITEMS, problems) {
            return;
        }
        for (number, matching) in self.matches.iter().enumerate() {
            matching.find_problems(&format!("{at}.Matches[{number}]"), problems);
        }
        let has_prefix = self.matches.iter().all(|matching| matching.as_http().path_regex.is_empty());
        validate_destination(&format!("{at}.Filters"), &self.destination(), has_prefix, problems);
        self.all_filters().filter_map(|filters| filters.jwt.as_ref()).for_each(|jwt| jwt.find_problems(problems));
        for (number, service) in self.services.iter().enumerate() {
            let at = format!("{at}.Services[{number}]");
            validate_service(&at, &service.name, &service.namespace, problems);
            problems.require(service.weight <= MAX_WEIGHT, || format!("{at}.Weight is over {MAX_WEIGHT}"));
            let [request, response] = service.header_changes().map(Some);
            header_changes(&at, [&request, &response], problems);
            let rest = RuleFilters { headers: Vec::new(), ..service.filters.clone().unwrap_or_default() };
            problems.require(self.services.len() == 1 || rest == RuleFilters::default(), || {
                format!("{at}.Filters may have only Headers, since the rule has several services")
            });
        }
    }
}

impl Backend {
    /// What it does to requests, and to responses.
    pub fn header_changes(&self) -> [HeaderChanges; 2] {
        merged(&self.filters, &self.response_filters)
    }
}

fn merged(request: &Option<RuleFilters>, response: &Option<ResponseFilters>) -> [HeaderChanges; 2] {
    [request.as_ref().map(|it| &it.headers), response.as_ref().map(|it| &it.headers)]
        .map(|filters| filters.into_iter().flatten().cloned().fold(HeaderChanges::default(), HeaderChanges::and))
}

impl HeaderChanges {
    /// Both. Of two values for one header, that of `later` is kept.
    #[must_use]
    pub fn and(mut self, later: Self) -> Self {
        self.add.extend(later.add);
        self.set.extend(later.set);
        self.remove.extend(later.remove);
        self
    }
}

impl RuleMatch {
    fn as_http(&self) -> HttpMatch {
        let path = self.path.clone().unwrap_or_default();
        let path_if = |kind| if path.r#match() == kind { path.value.clone() } else { String::new() };
        let header = |test: &NamedMatch| HeaderMatch {
            name: test.name.clone(),
            present: test.r#match() == MatchKind::Present,
            exact: test.value_if(MatchKind::Exact),
            prefix: test.value_if(MatchKind::Prefix),
            suffix: test.value_if(MatchKind::Suffix),
            regex: test.value_if(MatchKind::Regex),
            ..HeaderMatch::default()
        };
        let parameter = |test: &NamedMatch| QueryParamMatch {
            name: test.name.clone(),
            present: test.r#match() == MatchKind::Present,
            exact: test.value_if(MatchKind::Exact),
            regex: test.value_if(MatchKind::Regex),
        };
        HttpMatch {
            path_exact: path_if(MatchKind::Exact),
            path_prefix: if path.value.is_empty() { "/".into() } else { path_if(MatchKind::Prefix) },
            path_regex: path_if(MatchKind::Regex),
            header: self.headers.iter().map(header).collect(),
            query_param: self.query.iter().map(parameter).collect(),
            methods: Vec::from_iter(Some(self.method.clone()).filter(|method| !method.is_empty())),
            case_insensitive: false,
        }
    }

    fn find_problems(&self, at: &str, problems: &mut Problems) {
        let path = self.path.clone().unwrap_or_default();
        let is_known = matches!(path.r#match(), MatchKind::Exact | MatchKind::Prefix | MatchKind::Regex);
        problems.require(path == Default::default() || is_known && !path.value.is_empty(), || {
            format!("{at}.Path needs a Value, and a Match that is exact, prefix or regex")
        });
        validate_match(at, &self.as_http(), problems);
    }
}

impl NamedMatch {
    fn value_if(&self, kind: MatchKind) -> String {
        if self.r#match() == kind { self.value.clone() } else { String::new() }
    }
}
