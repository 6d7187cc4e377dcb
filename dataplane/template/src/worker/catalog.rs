//! The functions that read the cluster. Each is a route of the HTTP API, and gives what that does.

use minijinja::{
    Environment, Error, Value,
    value::{Kwargs, Rest, ValueKind, ValueOrKwargs, from_args},
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{
    fault::fault,
    pending::{Pending, text_of},
    scope::Scope,
};
use crate::source::{KV_PATH, LEAF_PATH, Source};

const ESCAPED_IN_NAMES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
const STATES: [&str; 4] = ["any", "passing", "warning", "critical"];

struct Route {
    function: &'static str,
    /// One that ends in a slash takes a name.
    path: &'static str,
    /// A parameter that is always sent.
    switch: Option<&'static str>,
    /// The keyword arguments, which are the route's own parameters.
    options: &'static str,
}

const fn route(function: &'static str, path: &'static str, options: &'static str) -> Route {
    Route { function, path, switch: None, options }
}

const OF_INSTANCES: &str = "dc peer ns partition tag passing filter node_meta near";
const OF_CHECKS: &str = "dc peer ns partition filter node_meta";
const OF_KEYS: &str = "dc ns partition";

const ROUTES: &[Route] = &[
    route("datacenters", "/v1/catalog/datacenters", ""),
    route("services", "/v1/catalog/services", "dc peer ns partition tag filter node_meta"),
    route("service", "/v1/health/service/", OF_INSTANCES),
    route("connect", "/v1/health/connect/", OF_INSTANCES),
    route("nodes", "/v1/catalog/nodes", "dc peer partition filter node_meta near"),
    route("node", "/v1/catalog/node/", "dc peer ns partition filter"),
    route("checks_for_service", "/v1/health/checks/", OF_CHECKS),
    route("checks_for_node", "/v1/health/node/", "dc peer ns partition filter"),
    route("checks_in_state", "/v1/health/state/", OF_CHECKS),
    Route { switch: Some("raw"), ..route("kv", KV_PATH, OF_KEYS) },
    Route { switch: Some("recurse"), ..route("kv_tree", KV_PATH, OF_KEYS) },
    Route { switch: Some("keys"), ..route("kv_keys", KV_PATH, "dc ns partition separator") },
    route("leaf", LEAF_PATH, "ns partition"),
    route("roots", "/v1/agent/connect/ca/roots", ""),
    route("agent", "/v1/agent/self", ""),
    route("agent_metrics", "/v1/agent/metrics", ""),
    route("members", "/v1/agent/members", "wan partition filter"),
];

pub(super) fn add_to(environment: &mut Environment, scope: &Scope) {
    for route in ROUTES {
        let scope = scope.clone();
        environment.add_function(route.function, move |arguments: Rest<ValueOrKwargs>| {
            let arguments = arguments.into_values();
            let (name, options) = from_args::<(&[Value], Kwargs)>(&arguments)?;
            route.call(&scope, name, &options)
        });
    }
    let scope = scope.clone();
    environment.add_function("round_trip", move |options: Kwargs| {
        let datacenter = values_of(&options, "dc")?;
        options.assert_all_used()?;
        let Some(mut datacenter) = datacenter else { return Ok(Pending::value()) };
        scope.rendering.read(Source::RoundTrip(datacenter.pop().unwrap_or_default()))
    });
}

impl Route {
    fn call(&self, scope: &Scope, name: &[Value], options: &Kwargs) -> Result<Value, Error> {
        let (Some(path), Some(mut query)) = (self.path(name)?, self.query(options)?) else {
            return Ok(Pending::value());
        };
        // The route for the list of services does not pick by tag.
        let tags = Vec::from_iter(query.extract_if(.., |(key, _)| key == "tag" && self.function == "services"));
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
        let source = Source::Api(if query.is_empty() { path } else { format!("{path}?{query}") });
        if source.is_secret() {
            scope.require("secrets")?;
        }
        Ok(match scope.rendering.read(source)? {
            value if value.is_undefined() && matches!(self.switch, Some("recurse" | "keys")) => {
                Value::from(Vec::<Value>::new())
            }
            value if value.is_none() => Value::UNDEFINED,
            value if tags.is_empty() => value,
            services => with_tags(&services, &tags),
        })
    }

    fn path(&self, name: &[Value]) -> Result<Option<String>, Error> {
        let name = match (self.path.ends_with('/'), name) {
            (false, []) => return Ok(Some(self.path.into())),
            (true, [name]) => text_of(name)?,
            (false, _) => return Err(fault(format!("{} takes only keyword arguments", self.function))),
            (true, _) => return Err(fault(format!("{} takes one name, and then keyword arguments", self.function))),
        };
        let Some(name) = name else { return Ok(None) };
        if self.function == "checks_in_state" && !STATES.iter().any(|state| state.eq_ignore_ascii_case(&name)) {
            return Err(fault(format!("the state must be one of {STATES:?}")));
        }
        let name = if self.path == KV_PATH { name.trim_start_matches('/') } else { &name };
        let escaped = utf8_percent_encode(name, ESCAPED_IN_NAMES).to_string();
        // Slashes are kept for people to read, but the API would redirect two in a row.
        let is_readable = self.path == KV_PATH && !name.contains("//");
        Ok(Some(format!("{}{}", self.path, if is_readable { escaped.replace("%2F", "/") } else { escaped })))
    }

    /// In one order, however they were written, so that equal calls share a watch.
    fn query(&self, options: &Kwargs) -> Result<Option<Vec<(String, String)>>, Error> {
        if let Some(other) = options.args().find(|given| !self.options.split(' ').any(|known| known == *given)) {
            let known = if self.options.is_empty() { "none".into() } else { self.options.replace(' ', ", ") };
            return Err(fault(format!("{} has no argument {other}: it has {known}", self.function)));
        }
        let mut query = Vec::from_iter(self.switch.map(|switch| (switch.into(), String::new())));
        for option in self.options.split_whitespace() {
            let Some(values) = values_of(options, option)? else { return Ok(None) };
            query.extend(values.into_iter().map(|value| (option.replace('_', "-"), value)));
        }
        Ok(Some(query))
    }
}

/// What a keyword argument adds to a query, unless it has not arrived. `none` and `false` add nothing.
fn values_of(options: &Kwargs, name: &str) -> Result<Option<Vec<String>>, Error> {
    if !options.has(name) {
        return Ok(Some(Vec::new()));
    }
    let value: Value = options.get(name)?;
    match value.kind() {
        _ if Pending::is(&value) => Ok(None),
        ValueKind::Undefined => Err(fault(format!("the argument {name} is undefined"))),
        ValueKind::None => Ok(Some(Vec::new())),
        ValueKind::Bool => Ok(Some(Vec::from_iter(value.is_true().then(|| "true".into())))),
        ValueKind::Seq | ValueKind::Iterable if name == "tag" => value.try_iter()?.map(|tag| text_of(&tag)).collect(),
        ValueKind::Map if name == "node_meta" => {
            let pair = |key: Value| Ok(text_of(&value.get_item(&key)?)?.map(|value| format!("{key}:{value}")));
            value.try_iter()?.map(pair).collect()
        }
        _ => Ok(text_of(&value)?.map(|text| vec![text])),
    }
}

fn with_tags(services: &Value, wanted: &[(String, String)]) -> Value {
    let has_all = |(_, tags): &(Value, Value)| {
        let has = |wanted: &str| {
            tags.try_iter().into_iter().flatten().any(|tag| tag.to_string().to_lowercase() == wanted.to_lowercase())
        };
        wanted.iter().all(|(_, tag)| tag.is_empty() || has(tag))
    };
    Value::from_pairs(services.as_object().and_then(|all| all.try_iter_pairs()).into_iter().flatten().filter(has_all))
}
