//! Which handler answers which request.

use std::{future::ready, sync::Arc};

use futures_util::{TryFutureExt, future::BoxFuture};
use http::{Method, Uri, header::ALLOW};
use legation_resources::acl::{AuthMethod, BindingRule, Policy, Role, Token};
use legation_resources::tenancy::{Namespace, Partition};
use percent_encoding::percent_decode_str;
use tokio_util::sync::CancellationToken;

use super::{
    Context,
    api::{
        acl, agent, agent_token, catalog, config, connect, coordinate, discovery_chain, dry_run, event, explain,
        gateways, health, import, intentions, keyring, kv, members, operator, own_checks, own_services, peering, query,
        resources, rollout, session, snapshot, status, telemetry, tenancy, timeline, txn, ui, watch,
    },
    error::{Error, Result},
    gzip,
    params::Params,
    reply::Reply,
    request::Request,
    upload::Upload,
};

/// Room for the longest key with every byte escaped.
const URL_BYTES: usize = 32 * 1024;

type Handling = BoxFuture<'static, Result<Reply>>;

struct Route {
    method: Method,
    /// A path, which may end in `{what}`: the rest of the path, slashes included. That may be empty only as `{what?}`.
    pattern: &'static str,
    /// What comes before that.
    fixed: &'static str,
    handler: fn(Request) -> Handling,
}

const fn fixed_part(pattern: &str) -> &str {
    let mut end = 0;
    while end < pattern.len() && pattern.as_bytes()[end] != b'{' {
        end += 1;
    }
    pattern.split_at(end).0
}

macro_rules! routes {
    ($($method:ident $pattern:literal => $handler:path,)*) => {
        &[$(Route {
            method: Method::$method,
            pattern: $pattern,
            fixed: fixed_part($pattern),
            handler: |request| Box::pin($handler(request)),
        }),*]
    };
}

static ROUTES: &[Route] = routes! {
    GET    "/"                                          => status::banner,
    GET    "/ready"                                     => status::ready,
    GET    "/ui"                                        => ui::entrance,
    GET    "/ui/{file?}"                                => ui::file,
    GET    "/v1/status/leader"                          => status::leader,
    GET    "/v1/status/peers"                           => status::peers,

    GET    "/v1/agent/self"                             => agent::describe,
    GET    "/v1/agent/version"                          => agent::version,
    GET    "/v1/agent/members"                          => members::list,
    PUT    "/v1/agent/join/{address}"                   => members::join,
    PUT    "/v1/agent/leave"                            => members::leave,
    PUT    "/v1/agent/force-leave/{node}"               => members::force_leave,
    GET    "/v1/agent/metrics"                          => telemetry::metrics,
    GET    "/v1/agent/monitor"                          => telemetry::monitor,
    PUT    "/v1/agent/reload"                           => agent::reload,
    PUT    "/v1/agent/token/{slot}"                     => agent_token::set,
    PUT    "/v1/agent/maintenance"                      => agent::maintenance,
    GET    "/v1/agent/services"                         => own_services::list,
    GET    "/v1/agent/service/{service id}"             => own_services::get,
    PUT    "/v1/agent/service/register"                 => own_services::register,
    PUT    "/v1/agent/service/deregister/{service id}"  => own_services::deregister,
    PUT    "/v1/agent/service/maintenance/{service id}" => own_services::maintenance,
    GET    "/v1/agent/health/service/id/{service id}"   => own_services::health_by_id,
    GET    "/v1/agent/health/service/name/{service}"    => own_services::health_by_name,
    GET    "/v1/agent/checks"                           => own_checks::list,
    PUT    "/v1/agent/check/register"                   => own_checks::register,
    PUT    "/v1/agent/check/deregister/{check id}"      => own_checks::deregister,
    PUT    "/v1/agent/check/pass/{check id}"            => own_checks::pass,
    PUT    "/v1/agent/check/warn/{check id}"            => own_checks::warn,
    PUT    "/v1/agent/check/fail/{check id}"            => own_checks::fail,
    PUT    "/v1/agent/check/update/{check id}"          => own_checks::update,

    PUT    "/v1/catalog/register"                       => catalog::register,
    PUT    "/v1/catalog/deregister"                     => catalog::deregister,
    GET    "/v1/catalog/datacenters"                    => catalog::datacenters,
    GET    "/v1/catalog/nodes"                          => catalog::nodes,
    GET    "/v1/catalog/node/{node}"                    => catalog::node,
    GET    "/v1/catalog/node-services/{node}"           => catalog::node_services,
    GET    "/v1/catalog/services"                       => catalog::services,
    GET    "/v1/catalog/service/{service}"              => catalog::service,
    GET    "/v1/catalog/connect/{service}"              => catalog::connect,
    GET    "/v1/catalog/gateway-services/{gateway}"     => gateways::services,

    GET    "/v1/health/node/{node}"                     => health::node,
    GET    "/v1/health/checks/{service}"                => health::checks,
    GET    "/v1/health/state/{state}"                   => health::state,
    GET    "/v1/health/service/{service}"               => health::service,
    GET    "/v1/health/connect/{service}"               => health::connect,
    GET    "/v1/health/ingress/{service}"               => health::ingress,

    POST   "/v1/peering/token"                          => peering::generate_token,
    POST   "/v1/peering/establish"                      => peering::establish,
    GET    "/v1/peering/{peer}"                         => peering::get,
    DELETE "/v1/peering/{peer}"                         => peering::delete,
    GET    "/v1/peerings"                               => peering::list,
    GET    "/v1/exported-services"                      => peering::exported_services,

    GET    "/v1/internal/federation-state/{datacenter}" => gateways::federation_state,
    GET    "/v1/internal/federation-states"             => gateways::federation_states,
    GET    "/v1/internal/federation-states/mesh-gateways" => gateways::by_datacenter,

    GET    "/v1/query"                                  => query::list,
    POST   "/v1/query"                                  => query::create,
    GET    "/v1/query/{query}"                          => query::get,
    PUT    "/v1/query/{query id}"                       => query::update,
    DELETE "/v1/query/{query id}"                       => query::delete,

    PUT    "/v1/event/fire/{event}"                     => event::fire,
    GET    "/v1/event/list"                             => event::list,

    GET    "/v1/coordinate/datacenters"                 => coordinate::datacenters,
    GET    "/v1/coordinate/nodes"                       => coordinate::nodes,
    GET    "/v1/coordinate/node/{node}"                 => coordinate::node,

    PUT    "/v1/config"                                 => config::put,
    GET    "/v1/config/{kind}"                          => config::get,
    DELETE "/v1/config/{kind}"                          => config::delete,
    GET    "/v1/discovery-chain/{service}"              => discovery_chain::get,
    POST   "/v1/discovery-chain/{service}"              => discovery_chain::post,

    GET    "/v1/mesh/proxies"                           => rollout::proxies,
    GET    "/v1/mesh/rollout/{kind}"                    => rollout::wait,
    PUT    "/v1/mesh/dry-run"                           => dry_run::write,
    DELETE "/v1/mesh/dry-run/{kind}"                    => dry_run::delete,
    GET    "/v1/mesh/explain"                           => explain::call,

    GET    "/v1/connect/intentions"                     => intentions::list,
    POST   "/v1/connect/intentions"                     => intentions::create,
    GET    "/v1/connect/intentions/{intention id}"      => intentions::get,
    PUT    "/v1/connect/intentions/{intention id}"      => intentions::update,
    DELETE "/v1/connect/intentions/{intention id}"      => intentions::delete,
    GET    "/v1/connect/intentions/exact"               => intentions::get_exact,
    PUT    "/v1/connect/intentions/exact"               => intentions::put_exact,
    DELETE "/v1/connect/intentions/exact"               => intentions::delete_exact,
    GET    "/v1/connect/intentions/match"               => intentions::matching,
    GET    "/v1/connect/intentions/check"               => intentions::check,
    POST   "/v1/agent/connect/authorize"                => intentions::authorize,

    GET    "/api/{resource type}"                       => resources::get,
    PUT    "/api/{resource type}"                       => resources::put,
    DELETE "/api/{resource type}"                       => resources::delete,

    GET    "/v1/connect/ca/roots"                       => connect::roots,
    GET    "/v1/connect/ca/configuration"               => connect::configuration,
    PUT    "/v1/connect/ca/configuration"               => connect::configure,
    POST   "/v1/connect/ca/rotate"                      => connect::rotate,
    GET    "/v1/agent/connect/ca/roots"                 => connect::held_roots,
    GET    "/v1/agent/connect/ca/leaf/{service}"        => connect::leaf,

    GET    "/v1/kv/{key?}"                              => kv::get,
    PUT    "/v1/kv/{key}"                               => kv::put,
    DELETE "/v1/kv/{key?}"                              => kv::delete,
    GET    "/v1/timeline"                               => timeline::list,
    PUT    "/v1/txn"                                    => txn::apply,

    GET    "/v1/watch/kv/{prefix?}"                     => watch::kv,
    GET    "/v1/watch/health/service/{service}"         => watch::health,
    GET    "/v1/watch/health/state/{state}"             => watch::checks,
    GET    "/v1/watch/catalog/nodes"                    => watch::nodes,
    GET    "/v1/watch/catalog/service/{service?}"       => watch::instances,

    PUT    "/v1/session/create"                         => session::create,
    PUT    "/v1/session/renew/{session id}"             => session::renew,
    PUT    "/v1/session/destroy/{session id}"           => session::destroy,
    GET    "/v1/session/info/{session id}"              => session::info,
    GET    "/v1/session/node/{node}"                    => session::of_node,
    GET    "/v1/session/list"                           => session::list,

    GET    "/v1/acl/policies"                           => acl::list::<Policy>,
    PUT    "/v1/acl/policy"                             => acl::create::<Policy>,
    GET    "/v1/acl/policy/{policy id}"                 => acl::get::<Policy>,
    PUT    "/v1/acl/policy/{policy id}"                 => acl::update::<Policy>,
    DELETE "/v1/acl/policy/{policy id}"                 => acl::delete::<Policy>,
    GET    "/v1/acl/policy/name/{policy}"               => acl::get_named::<Policy>,
    GET    "/v1/acl/roles"                              => acl::list::<Role>,
    PUT    "/v1/acl/role"                               => acl::create::<Role>,
    GET    "/v1/acl/role/{role id}"                     => acl::get::<Role>,
    PUT    "/v1/acl/role/{role id}"                     => acl::update::<Role>,
    DELETE "/v1/acl/role/{role id}"                     => acl::delete::<Role>,
    GET    "/v1/acl/role/name/{role}"                   => acl::get_named::<Role>,
    GET    "/v1/acl/tokens"                             => acl::list::<Token>,
    PUT    "/v1/acl/token"                              => acl::create::<Token>,
    GET    "/v1/acl/token/{accessor}"                   => acl::token::get,
    PUT    "/v1/acl/token/{accessor}"                   => acl::token::put,
    DELETE "/v1/acl/token/{accessor}"                   => acl::delete::<Token>,
    GET    "/v1/acl/token/self"                         => acl::caller::token,
    GET    "/v1/acl/templated-policies"                 => acl::templates::list,
    GET    "/v1/acl/templated-policy/name/{name}"       => acl::templates::get,
    POST   "/v1/acl/templated-policy/preview/{name}"    => acl::templates::preview,
    GET    "/v1/acl/auth-methods"                       => acl::list::<AuthMethod>,
    PUT    "/v1/acl/auth-method"                        => acl::create::<AuthMethod>,
    GET    "/v1/acl/auth-method/{name}"                 => acl::get::<AuthMethod>,
    PUT    "/v1/acl/auth-method/{name}"                 => acl::update::<AuthMethod>,
    DELETE "/v1/acl/auth-method/{name}"                 => acl::delete::<AuthMethod>,
    GET    "/v1/acl/binding-rules"                      => acl::list::<BindingRule>,
    PUT    "/v1/acl/binding-rule"                       => acl::create::<BindingRule>,
    GET    "/v1/acl/binding-rule/{rule id}"             => acl::get::<BindingRule>,
    PUT    "/v1/acl/binding-rule/{rule id}"             => acl::update::<BindingRule>,
    DELETE "/v1/acl/binding-rule/{rule id}"             => acl::delete::<BindingRule>,
    POST   "/v1/acl/login"                              => acl::login::log_in,
    POST   "/v1/acl/logout"                             => acl::login::log_out,
    POST   "/v1/acl/oidc/auth-url"                      => acl::login::oidc_url,
    POST   "/v1/acl/oidc/callback"                      => acl::login::oidc_callback,
    PUT    "/v1/acl/bootstrap"                          => acl::caller::bootstrap,
    GET    "/v1/acl/replication"                        => acl::caller::replication,
    POST   "/v1/internal/acl/authorize"                 => acl::caller::authorize,

    GET    "/v1/namespaces"                             => tenancy::list::<Namespace>,
    PUT    "/v1/namespace"                              => tenancy::create::<Namespace>,
    GET    "/v1/namespace/{namespace}"                  => tenancy::get::<Namespace>,
    PUT    "/v1/namespace/{namespace}"                  => tenancy::update::<Namespace>,
    DELETE "/v1/namespace/{namespace}"                  => tenancy::delete::<Namespace>,
    GET    "/v1/partitions"                             => tenancy::list::<Partition>,
    PUT    "/v1/partition"                              => tenancy::create::<Partition>,
    GET    "/v1/partition/{partition}"                  => tenancy::get::<Partition>,
    PUT    "/v1/partition/{partition}"                  => tenancy::update::<Partition>,
    DELETE "/v1/partition/{partition}"                  => tenancy::delete::<Partition>,

    GET    "/v1/snapshot"                               => snapshot::save,
    PUT    "/v1/snapshot"                               => snapshot::restore,

    PUT    "/v1/internal/import/{kind}"                 => import::store,
    PUT    "/v1/internal/import-check/{kind}"           => import::check,

    GET    "/v1/operator/raft/configuration"            => operator::raft_configuration,
    DELETE "/v1/operator/raft/peer"                     => operator::remove_peer,
    POST   "/v1/operator/raft/transfer-leader"          => operator::transfer_leader,
    GET    "/v1/operator/autopilot/configuration"       => operator::autopilot_configuration,
    PUT    "/v1/operator/autopilot/configuration"       => operator::configure_autopilot,
    GET    "/v1/operator/autopilot/health"              => operator::autopilot_health,
    GET    "/v1/operator/autopilot/state"               => operator::autopilot_state,
    GET    "/v1/operator/usage"                         => operator::usage,
    GET    "/v1/operator/join-tokens"                   => keyring::join_tokens,
    POST   "/v1/operator/join-tokens"                   => keyring::rotate_join_token,
    DELETE "/v1/operator/join-token/{id}"               => keyring::revoke_join_token,
    GET    "/v1/operator/cluster-key"                   => keyring::cluster_key,
};

/// Where Consul has routes that Legation lacks. These are not a 404, which many clients read as "there are none".
const ABSENT_AREAS: &[&str] = &[
    "/v1/acl/",
    "/v1/agent/",
    "/v1/connect/",
    "/v1/coordinate/",
    "/v1/imported-services",
    "/v1/internal/",
    "/v1/operator/",
];

/// Answers one request. Its head is let go before this returns, so hyper can reuse the buffer while the request blocks.
pub(super) fn answer(
    request: http::Request<Upload>,
    admitted: Result<()>,
    context: Arc<Context>,
    stop: CancellationToken,
) -> impl Future<Output = Reply> {
    let takes_gzip = gzip::is_accepted(request.headers());
    let dispatched = admitted.and_then(|()| dispatch(request, context, stop));
    async move {
        let (handling, params) = dispatched?;
        let reply = handling.await?.warnings(params.ignored());
        let reply = if params.has("pretty") { reply.pretty() } else { reply };
        Ok::<_, Error>(if takes_gzip { reply.gzipped().await } else { reply })
    }
    .unwrap_or_else(Reply::from)
}

/// The handler's work, and the parameters that it will read.
fn dispatch(
    request: http::Request<Upload>,
    context: Arc<Context>,
    stop: CancellationToken,
) -> Result<(Handling, Params)> {
    let uri = request.uri();
    if uri.path_and_query().is_some_and(|url| url.as_str().len() > URL_BYTES) {
        return Err(Error::UrlTooLong(URL_BYTES));
    }
    if let Some(location) = without_double_slashes(uri) {
        return Err(Error::Moved { location });
    }
    let (route, name) = match find(request.method(), uri.path()) {
        // A browser asks this before it writes, and `http_config.response_headers` gives it the rest of the answer.
        Err(Error::WrongMethod { allowed }) if request.method() == Method::OPTIONS => {
            let reply = Reply::empty().text_header(ALLOW, &format!("OPTIONS, {allowed}"));
            return Ok((Box::pin(ready(Ok(reply))), Params::parse("")));
        }
        found => found?,
    };
    let request = Request::new(request, name, context, stop)?;
    let params = request.params.clone();
    Ok(((route.handler)(request), params))
}

/// The route for a request, and the name in its path, decoded.
fn find(method: &Method, path: &str) -> Result<(&'static Route, String)> {
    let matching = || ROUTES.iter().filter_map(|route| Some((route, route.rest_of(path)?)));
    let rest = matching().map(|(_, rest)| rest).min_by_key(|rest| rest.len()).ok_or_else(|| no_route(path))?;
    let closest = || matching().filter(|(_, other)| *other == rest).map(|(route, _)| route);
    let Some(route) = closest().find(|route| route.method == method) else {
        let allowed = closest().map(|route| route.method.as_str()).collect::<Vec<_>>().join(", ");
        return Err(Error::WrongMethod { allowed });
    };
    if let Some(what) = route.required_name().filter(|_| rest.is_empty()) {
        return Err(Error::invalid(format!("the path names no {what}")));
    }
    let name = percent_decode_str(rest).decode_utf8().map_err(|_| Error::invalid("the path is not UTF-8"))?;
    Ok((route, name.into_owned()))
}

impl Route {
    /// What follows the pattern's fixed part, if the path fits the pattern.
    fn rest_of<'a>(&self, path: &'a str) -> Option<&'a str> {
        path.strip_prefix(self.fixed).filter(|rest| rest.is_empty() || self.fixed.len() < self.pattern.len())
    }

    fn required_name(&self) -> Option<&'static str> {
        self.pattern.split_once('{')?.1.strip_suffix('}').filter(|what| !what.ends_with('?'))
    }
}

fn no_route(path: &str) -> Error {
    if ABSENT_AREAS.iter().any(|area| path.starts_with(area)) {
        Error::Unsupported(format!("Legation does not serve {path}"))
    } else {
        Error::NotFound(format!("there is no route {path}"))
    }
}

/// Clients that join a prefix and a key carelessly count on being sent to the tidy path.
fn without_double_slashes(uri: &Uri) -> Option<String> {
    let path = Some(uri.path()).filter(|path| path.contains("//"))?;
    let mut tidy: String =
        path.split('/').filter(|segment| !segment.is_empty()).flat_map(|segment| ["/", segment]).collect();
    tidy.extend(path.ends_with('/').then_some("/"));
    tidy.extend(uri.query().into_iter().flat_map(|query| ["?", query]));
    tidy.starts_with("/v1/").then_some(tidy)
}

#[cfg(test)]
mod tests;
