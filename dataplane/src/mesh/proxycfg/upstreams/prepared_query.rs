//! An upstream that leads to whatever a prepared query picks.

use std::sync::Arc;

use legation_proto::{Credential, Instance, ResourceType};
use legation_resources::discovery::{PreparedQuery, Stop, resolve};
use legation_resources::mesh::chain::Request;
use legation_uplink::{Answer, Asker};
use legation_xds::{Destination, Endpoint, Upstream};

use super::way::{Found, Side};
use super::{Answers, Caller, Missing, all, nowhere, target, unsteered, upstream};
use crate::prepared;

pub(super) fn follow(
    caller: &Caller,
    to: &Destination,
    request: &Request,
    answers: &mut dyn Answers,
) -> Result<Upstream, Missing> {
    let (home, listing) =
        (super::named_by(to, request), prepared::stored().within(&PreparedQuery::SCOPE.clip(to.tenancy.as_ref())));
    let is_here = home.datacenter == caller.roots.datacenter;
    let mut stored = match answers.ask_as(caller.asker_of(&home), listing.clone()) {
        Some(Ok(stored)) => stored,
        Some(Err(refusal)) if !is_here => return Ok(nowhere(to, request, refusal.message)),
        _ => return Err(Missing::Chains),
    };
    if stored.is_filtered() && is_here {
        let as_itself = answers.ask_as(Credential::prepared_query(&to.name).within(&to.tenancy).into(), listing);
        stored = as_itself.and_then(Result::ok).ok_or(Missing::Chains)?;
    }
    let query = match resolve(stored.rows(), &to.name) {
        Ok(resolved) if !resolved.query.service.is_empty() => PreparedQuery { mesh: true, ..resolved.query },
        Ok(_) => return Ok(nowhere(to, request, "the query names no service".into())),
        Err(unresolved) => return Ok(nowhere(to, request, unresolved.to_string())),
    };

    let lent = prepared::lent_by(&query, &to.tenancy, &to.name).filter(|_| is_here);
    let pick = |candidates: &Answer, side: Side| {
        let endpoint = |it: &Instance| Endpoint { weight: prepared::weight(&query, it), ..side.address_of(it).into() };
        Ok(Arc::new(candidates.rows().map(endpoint).filter(|endpoint| endpoint.weight > 0).collect()))
    };
    let others = prepared::others(&home.datacenter, &caller.roots.datacenter, answers.status().servers.datacenters);
    let found: Option<Vec<_>> = all(query.stops(&others).into_iter().map(|Stop { datacenter, candidates }| {
        let id = target(
            &candidates.tenancy,
            &query.service,
            if datacenter.is_empty() { &home.datacenter } else { &datacenter },
        );
        let found = match answers.ask_as(Asker { lent: lent.clone(), ..caller.asker_of(&id) }, candidates)? {
            // A token that is not the proxy's must not hold up the rest of its configuration.
            Err(refusal) if lent.is_some() && refusal.is_denial() => {
                Found::nowhere(format!("the query's token: {}", refusal.message))
            }
            outcome => caller.reach(&id, request.mesh_gateway, outcome, pick, answers)?,
        };
        Some((id, found))
    }));
    let found = found.ok_or(Missing::Instances)?;
    let chain = unsteered(to, request, found.iter().map(|(id, _)| id.clone()).collect());
    Ok(upstream(to, request, Arc::new(chain), found))
}
