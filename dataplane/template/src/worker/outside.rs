//! The functions that reach beyond the cluster, each of which needs a right.

use std::{collections::BTreeMap, env, time::Duration};

use minijinja::{Environment, Error, State, Value, value::Kwargs};

use super::{
    fault::fault,
    pending::{Pending, text_of},
    scope::Scope,
};
use crate::{
    limits::{LONGEST_TIME, SHORTEST_REFRESH},
    source::{Fetch, Secret, Source},
};

const URL_REFRESH: Duration = Duration::from_secs(60);

type Function = fn(&Scope, String, &Kwargs) -> Result<Value, Error>;

pub(super) fn add_to(environment: &mut Environment, scope: &Scope) {
    for (name, right, function) in [("secret", "secrets", secret as Function), ("http_json", "urls", http_json)] {
        let scope = scope.clone();
        environment.add_function(name, move |name: &Value, options: Kwargs| {
            scope.require(right)?;
            text_of(name)?.map_or_else(|| Ok(Pending::value()), |name| function(&scope, name, &options))
        });
    }
    scope.add(environment, "secrets", secrets);
    scope.add(environment, "env", |scope, name| {
        scope.require("env")?;
        Ok(env::var_os(name).map_or(Value::UNDEFINED, |text| text.to_string_lossy().into()))
    });
    let own = scope.clone();
    environment.add_function("file", move |state: &State, name: &Value| {
        own.require("files")?;
        let Some(name) = text_of(name)? else { return Ok(Pending::value()) };
        own.rendering.read(Source::File(own.beside(state.name(), &name)))
    });
    let own = scope.clone();
    environment.add_function("endpoints", move || {
        // It names them all.
        ["files", "urls", "secrets"].into_iter().try_for_each(|right| own.require(right))?;
        own.rendering.read(Source::Statistics)
    });
}

fn secret(scope: &Scope, path: String, options: &Kwargs) -> Result<Value, Error> {
    let (json, refresh) = (json_in(options, "data")?, refresh_in(options)?);
    options.assert_all_used()?;
    scope.rendering.read(Source::Vault(Secret { path: vault_path(&path)?.into(), json, refresh }.into()))
}

fn secrets(scope: &Scope, prefix: &str) -> Result<Value, Error> {
    scope.require("secrets")?;
    let path = format!("{}?list=true", vault_path(prefix)?);
    match scope.rendering.read(Source::Vault(Secret { path, json: None, refresh: None }.into()))? {
        listing if listing.is_undefined() => Ok(Value::from(Vec::<Value>::new())),
        listing => listing.get_attr("data")?.get_attr("keys"),
    }
}

/// A name from the catalog that ends a path must not lead out of it.
fn vault_path(path: &str) -> Result<&str, Error> {
    let leads_out =
        path.to_ascii_lowercase().replace("%2e", ".").replace("%2f", "/").split(['/', '?', '#']).any(|it| it == "..");
    if leads_out { Err(fault("a path in Vault cannot hold ..")) } else { Ok(path.trim_start_matches('/')) }
}

fn http_json(scope: &Scope, url: String, options: &Kwargs) -> Result<Value, Error> {
    let (json, refresh) = (json_in(options, "body")?, refresh_in(options)?.unwrap_or(URL_REFRESH));
    let method = options.get::<Option<&str>>("method")?.unwrap_or(if json.is_some() { "POST" } else { "GET" });
    let (method, mut headers) = (method.to_ascii_uppercase(), BTreeMap::new());
    if let Some(given) = options.get::<Option<Value>>("headers")? {
        for name in given.try_iter()? {
            headers.insert(name.to_string(), text_of(&given.get_item(&name)?)?.unwrap_or_default());
        }
    }
    let default: Option<Value> = options.has("default").then(|| options.get("default")).transpose()?;
    options.assert_all_used()?;
    let answer = scope.rendering.try_read(Source::Url(Fetch { url, method, headers, json, refresh }.into()))?;
    answer.or_else(|cause| default.ok_or_else(|| fault(cause)))
}

fn json_in(options: &Kwargs, name: &str) -> Result<Option<String>, Error> {
    let json = options.get::<Option<Value>>(name)?.map(|value| serde_json::to_string(&value)).transpose();
    json.map_err(|error| fault(format!("{name} cannot be JSON: {error}")))
}

fn refresh_in(options: &Kwargs) -> Result<Option<Duration>, Error> {
    let Some(given) = options.get::<Option<Value>>("refresh")? else { return Ok(None) };
    let refresh = given.as_str().and_then(|text| legation_hcl::parse_duration(text).ok());
    let refresh = refresh.filter(|refresh| (SHORTEST_REFRESH..=LONGEST_TIME).contains(refresh));
    refresh.map(Some).ok_or_else(|| fault("refresh must be a time from \"1s\" to a year, such as \"5m\""))
}
