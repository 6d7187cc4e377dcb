//! `/v1/mesh/explain`: what becomes of one call, from the caller's proxy to the instances that would serve it.

mod caller;
mod instances;

use legation_proto::{Query, Resource};
use legation_resources::mesh::{
    Mesh,
    chain::{self, Chain, Next, Share, TargetId},
    intentions::{Breadth, Intentions, Origin, Party, Ruling, Verdict},
    request::HttpRequest,
};
use serde::Serialize;
use serde_json::{Value, json};

use self::{caller::Caller, instances::Candidate};
use super::intentions::{cite, ends_in_params, toward};
use crate::{
    http::{
        error::{Error, Result},
        read::Mode,
        reply::Reply,
        request::Request,
    },
    json::Place,
};

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Explanation {
    source: String,
    destination: String,
    protocol: String,
    /// Whether every leg that gets a share is.
    allowed: bool,
    route: Option<TakenRoute>,
    legs: Vec<Leg>,
    notes: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct TakenRoute {
    /// Its place among the router's `Routes`.
    index: usize,
    r#match: String,
    /// As the callee gets it.
    path: String,
}

/// Where a share of the calls goes.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Leg {
    percent: f64,
    /// The one that is called, and then those that it fails over to.
    targets: Vec<Target>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Target {
    /// All of the next four, in words.
    name: String,
    service: String,
    service_subset: String,
    #[serde(flatten)]
    place: Value,
    datacenter: String,
    /// Whether the leg's calls go here now. With no healthy instance anywhere, that is the first.
    in_use: bool,
    allowed: bool,
    reason: String,
    /// The one that governs the caller, if any does.
    intention: Option<Cited>,
    instances: Vec<Candidate>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Cited {
    source: String,
    destination: String,
    precedence: u32,
    /// The place of the permission that matches, if any does.
    permission: Option<usize>,
}

pub(in crate::http) async fn call(request: Request) -> Result<Reply> {
    let ([source, destination], sent, mode) = (ends_in_params(&request)?, described(&request)?, Mode::of(&request)?);
    if [&source, &destination].iter().any(|end| end.breadth() != Breadth::Service || end.origin != Origin::Here) {
        return Err(Error::invalid("?source and ?destination must each name one service, of this cluster"));
    }
    let entries =
        request.consult_in(mode, Query::chain_entries(&destination.name).within(&destination.tenancy())).await?;
    let mut caller = Caller::find(&request, mode, source, &destination).await?;
    let chain = chain::compile(&entries.rows::<Resource>().collect(), &caller.chain_request)
        .map_err(|error| Error::Conflict(format!("the discovery chain of {destination} is broken: {error}")))?;

    let mesh: Mesh = caller::entry(&request, mode, &destination, Mesh::NAME).await?.unwrap_or_default();
    let rules = mesh.http.and_then(|http| http.incoming?.request_normalization).unwrap_or_default();
    if ["%2f", "%5c", "\\"].iter().any(|slash| sent.path.to_ascii_lowercase().contains(slash)) {
        caller.notes.insert("the callee's proxy may decode or reject this path's slashes before it judges it".into());
    }

    let taken = chain.written_routes().iter().enumerate().find(|(_, (route, _))| {
        route.r#match.as_ref().and_then(|it| it.http.as_ref()).is_none_or(|http| sent.is_matched_by(http))
    });
    let (mut legs, mut path) = (Vec::new(), sent.path.clone());
    for share in shares(taken.map_or(&chain.next, |(_, (_, next))| next)) {
        let mut arriving = sent.clone();
        arriving.change_headers(&share.request_headers);
        taken.iter().for_each(|(_, (route, _))| arriving.follow(route));
        if rules.merge_slashes {
            arriving.merge_slashes();
        }
        let targets = targets(&request, &mut caller, &chain, &share.target, &arriving).await?;
        legs.push(Leg { percent: share.percent(), targets });
        path = arriving.path;
    }
    let mut used = legs.iter().filter(|leg| leg.percent > 0.0).flat_map(|leg| &leg.targets).filter(|it| it.in_use);
    Ok(Reply::json(&Explanation {
        source: caller.party.to_string(),
        destination: destination.to_string(),
        protocol: chain.protocol.to_string(),
        allowed: !caller.is_shut_in && used.all(|target| target.allowed),
        route: taken.map(|(index, (route, _))| TakenRoute { index, r#match: route.summary(), path }),
        legs,
        notes: caller.notes.into_iter().collect(),
    }))
}

/// The request in `?method`, `?path` and each `?header`.
fn described(request: &Request) -> Result<HttpRequest> {
    let path = request.params.text("path").unwrap_or("/");
    let is_dots = |segment: &str| [".", ".."].contains(&segment.to_ascii_lowercase().replace("%2e", ".").as_str());
    if !path.starts_with('/') || path.split('?').next().unwrap_or_default().split('/').any(is_dots) {
        return Err(Error::invalid("?path must start with /, and have no segment . or .."));
    }
    let header = |text: &str| {
        let (name, value) = text.split_once(':').ok_or_else(|| Error::invalid("?header must be NAME: VALUE"))?;
        let name = if name.eq_ignore_ascii_case("host") { ":authority" } else { name };
        Ok((name.trim().into(), value.trim().into()))
    };
    Ok(HttpRequest {
        method: request.params.text("method").unwrap_or("GET").to_ascii_uppercase(),
        path: path.into(),
        headers: request.params.all("header").map(header).collect::<Result<_>>()?,
        jwts: Default::default(),
    })
}

fn shares(next: &Next) -> Vec<Share> {
    match next {
        Next::Split(_, shares) => shares.clone(),
        Next::Target(target) => vec![Share::whole(target.clone())],
    }
}

/// Each is judged by its own service's intentions, which need not be those of the name that was called.
async fn targets(
    request: &Request,
    caller: &mut Caller,
    chain: &Chain,
    first: &TargetId,
    arriving: &HttpRequest,
) -> Result<Vec<Target>> {
    let failover = chain.resolutions.get(first).into_iter().flat_map(|resolution| &resolution.failover);
    let mut targets = Vec::<Target>::new();
    for id in [first].into_iter().chain(failover) {
        let callee = Party::new(&id.tenancy, &id.service);
        let is_imported = callee.origin != Origin::Here;
        let unknown = Intentions { default_allow: true, ..Intentions::default() };
        let intentions = if is_imported { unknown } else { toward(request, &callee, Mode::of(request)?).await? };
        let (tenancy, name) = (caller.party.tenancy(), &caller.party.name);
        let ruling = intentions.decide_request(&tenancy, name, arriving);
        let reason = reason(&ruling, intentions.decide(&tenancy, name).verdict, &callee);
        let reason =
            if is_imported { "all that is known here: the peer's own intentions decide".into() } else { reason };
        let is_standby = targets.iter().any(|earlier| earlier.in_use);
        let instances = instances::of(request, caller, id, &chain.targets[id], is_standby).await?;
        let in_use = instances.iter().any(|instance| instance.serves);
        caller.spend(instances.len())?;
        let intention = ruling.intention.map(|it| Cited {
            source: it.source.party().to_string(),
            destination: callee.widened(it.destination).to_string(),
            precedence: it.precedence(),
            permission: ruling.permission,
        });
        targets.push(Target {
            name: id.to_string(),
            service: id.service.clone(),
            service_subset: id.subset.clone(),
            place: json!(Place::of(&id.tenancy)),
            datacenter: id.datacenter.clone(),
            in_use,
            allowed: ruling.allowed,
            reason,
            intention,
            instances,
        });
    }
    if !targets.iter().any(|target| target.in_use) {
        caller.notes.insert(format!("no instance of {first} can serve the call"));
        targets[0].in_use = true;
    }
    Ok(targets)
}

fn reason(ruling: &Ruling, verdict: Verdict, callee: &Party) -> String {
    let cited = cite(ruling.intention, callee);
    match ruling.permission {
        Some(place) => format!("Permissions[{place}] of {cited}"),
        None if ruling.lacks_jwt => format!("{cited}, unless the request has a valid JWT"),
        None if verdict == Verdict::ByRequest => format!("the default, as no permission of {cited} matches"),
        None => cited,
    }
}
