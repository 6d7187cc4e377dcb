//! `/v1/agent`: this node's services.

use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use http::{HeaderName, StatusCode};
use legation_local::{Error::UnknownService, LocalState, ServiceDefinition, key};
use legation_proto::{Check, Health, Refusal, Service, Subject, acl::Authorizer, names};
use prost::Message;
use serde::Serialize;

use super::{
    agent::{maintenance_reason, removal},
    tenancy::require_namespace,
};
use crate::{
    http::{
        error::{Error, Result},
        read::Wait,
        reply::Reply,
        request::Request,
    },
    json::{self, specimen},
};

const CONTENT_HASH: HeaderName = HeaderName::from_static("x-consul-contenthash");
const HASH_BYTES: usize = 8;

pub(in crate::http) async fn list(request: Request) -> Result<Reply> {
    let (filter, caller) = (request.filter(specimen::local_service)?, request.authorizer().await?);
    let (state, datacenter) = (request.context.local.state(), request.context.known_datacenter());
    let namespaces = request.own_namespaces()?;
    let (shown, hidden): (Vec<_>, Vec<_>) = state
        .services()
        .filter(|service| namespaces.include(&service.tenancy))
        .partition(|service| state.require_readable(&caller, &key(&service.tenancy, &service.id)).is_ok());
    let services = shown.into_iter().map(|service| {
        (namespaces.map_key(&service.tenancy, &service.id), json::Service::local(service, datacenter.as_deref()))
    });
    Ok(request.noting_filtered(Reply::json(&filter.keep_values(services)), !hidden.is_empty()))
}

/// One service. With `?hash`, it waits until the service has another.
pub(in crate::http) async fn get(request: Request) -> Result<Reply> {
    #[derive(Serialize)]
    #[serde(rename_all = "PascalCase")]
    struct Hashed<'a> {
        #[serde(flatten)]
        service: json::Service<'a>,
        content_hash: &'a str,
    }

    let (wait, id) = (Wait::new(&request.params)?, &named_key(&request)?);
    if let Some(seen) = request.params.text("hash") {
        let differs = |state: &Arc<LocalState>| state.service(id).is_none_or(|service| hash(service) != seen);
        let state = readable_state(&request).await?;
        let changed = async { drop(request.context.local.watch().wait_for(differs).await) };
        request.wait_while(wait, |caller| require_readable(id, &state, caller), changed).await?;
    }
    let (state, datacenter) = (readable_state(&request).await?, request.context.known_datacenter());
    let service = named_service(&request, &state)?;
    let hashed = Hashed { service: json::Service::local(service, datacenter.as_deref()), content_hash: &hash(service) };
    Ok(Reply::json(&hashed).text_header(CONTENT_HASH, hashed.content_hash))
}

pub(in crate::http) async fn register(mut request: Request) -> Result<Reply> {
    let replace_checks = request.params.boolean("replace-existing-checks")?.unwrap_or_default();
    let service = &request.body.decode::<ServiceDefinition>().await?.within(&request.named_tenancy);
    request.context.local.require_own_partition(service.tenancy())?;
    require_namespace(&request, service.tenancy()).await?;
    request.change_local(|local| async move { local.register_service(service.clone(), replace_checks).await }).await?;
    Ok(request.published().await.warnings(request.body.warnings))
}

pub(in crate::http) async fn deregister(request: Request) -> Result<Reply> {
    let id = &named_key(&request)?;
    removal(&request, request.change_local(|local| async move { local.deregister_service(id).await }).await).await
}

pub(in crate::http) async fn maintenance(request: Request) -> Result<Reply> {
    let (id, reason) = (&named_key(&request)?, &maintenance_reason(&request.params)?);
    request.change_local(|local| async move { local.set_service_maintenance(id, reason.clone()).await }).await?;
    Ok(request.published().await)
}

pub(in crate::http) async fn health_by_id(request: Request) -> Result<Reply> {
    let (state, datacenter) = (readable_state(&request).await?, request.context.known_datacenter());
    let report = Report::new(named_service(&request, &state)?, &state, datacenter.as_deref());
    Ok(report.aggregated_status.reply(&request, &report))
}

pub(in crate::http) async fn health_by_name(request: Request) -> Result<Reply> {
    let tenancy = request.own_tenancy()?;
    request.require(Subject::Service.read().of(&request.name).within(&tenancy)).await?;
    let (state, datacenter) = (request.context.local.state(), request.context.known_datacenter());
    let named =
        state.services().filter(|service| service.tenancy == tenancy && names::same(&service.name, &request.name));
    let reports: Vec<_> = named.map(|service| Report::new(service, &state, datacenter.as_deref())).collect();
    match reports.iter().map(|report| report.aggregated_status).min() {
        Some(worst) => Ok(worst.reply(&request, &reports)),
        None if wants_text(&request) => {
            Err(Error::NotFound(format!("no service on this node is named {:?}", request.name)))
        }
        None => Ok(Reply::json(&reports).status(StatusCode::NOT_FOUND)),
    }
}

/// The local state, unless it has the service that the request names and the token may not read that.
async fn readable_state(request: &Request) -> Result<Arc<LocalState>> {
    let (state, id) = (request.context.local.state(), named_key(request)?);
    request.authorize(|caller| require_readable(&id, &state, caller)).await.map(|()| state)
}

fn require_readable(id: &str, state: &LocalState, caller: &Authorizer) -> std::result::Result<(), Refusal> {
    state.service(id).map_or(Ok(()), |_| state.require_readable(caller, id))
}

/// The key of the service that the path names.
fn named_key(request: &Request) -> Result<String> {
    Ok(key(&request.own_tenancy()?, &request.name).into())
}

fn named_service<'a>(request: &Request, state: &'a LocalState) -> Result<&'a Service> {
    let id = named_key(request)?;
    Ok(state.service(&id).ok_or(UnknownService(id))?)
}

fn hash(service: &Service) -> String {
    hex::encode(&digest(&SHA256, &service.encode_to_vec()).as_ref()[..HASH_BYTES])
}

fn wants_text(request: &Request) -> bool {
    match request.params.text("format") {
        Some(format) => format == "text",
        None => request.accept.starts_with("text/plain"),
    }
}

/// A service's health, for a load balancer that asks its node.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Report<'a> {
    aggregated_status: Standing,
    service: json::Service<'a>,
    checks: Vec<json::Check<'a>>,
}

impl<'a> Report<'a> {
    fn new(service: &'a Service, state: &'a LocalState, datacenter: Option<&'a str>) -> Self {
        let checks = || state.checks_of("").chain(state.checks_of(&key(&service.tenancy, &service.id)));
        Self {
            aggregated_status: checks().map(Standing::of).min().unwrap_or(Standing::Checked(Health::Passing)),
            service: json::Service::local(service, datacenter),
            checks: checks().map(json::Check::new).collect(),
        }
    }
}

/// From worst to best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(into = "&str")]
enum Standing {
    Maintenance,
    Checked(Health),
}

impl Standing {
    fn of(check: &Check) -> Self {
        if check.kind == "maintenance" { Self::Maintenance } else { Self::Checked(check.status()) }
    }

    fn reply(self, request: &Request, details: &impl Serialize) -> Reply {
        let reply = if wants_text(request) { Reply::text(<&str>::from(self)) } else { Reply::json(details) };
        reply.status(match self {
            Self::Checked(Health::Passing) => StatusCode::OK,
            Self::Checked(Health::Warning) => StatusCode::TOO_MANY_REQUESTS,
            Self::Checked(Health::Critical) | Self::Maintenance => StatusCode::SERVICE_UNAVAILABLE,
        })
    }
}

impl From<Standing> for &'static str {
    fn from(standing: Standing) -> Self {
        match standing {
            Standing::Maintenance => "maintenance",
            Standing::Checked(health) => health.as_str(),
        }
    }
}
