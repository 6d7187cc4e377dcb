//! Changes one intention, by rewriting the entry that holds it.

use std::time::Duration;

use legation_proto::{Access, Change, Op, Problems, Query, Resource, Subject, Tenancy, Verb};
use legation_resources::mesh::{
    IntentionSource, ServiceIntentions,
    intentions::{Origin, Party},
};
use legation_uplink::{Answer, Consistency};
use serde_json::json;
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::{
    ends_in_params, id_in_path, no_id, no_intention,
    single::{Written, written},
    with_id,
};
use crate::http::{
    error::{Error, Result},
    reply::Reply,
    request::Request,
};

/// For how long an edit starts over because others have changed its entry.
const PATIENCE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

pub(in crate::http) async fn create(mut request: Request) -> Result<Reply> {
    let (source, destination) = in_body(&mut request).await?;
    let source = IntentionSource { legacy_id: Uuid::new_v4().to_string(), ..source };
    let add = |sources: &mut Vec<IntentionSource>, _: &Resource| {
        if sources.iter().any(|other| other.party().is(&source.party())) {
            return Err(Error::Conflict(format!("duplicate intention found: {} => {destination}", source.party())));
        }
        sources.push(source.clone());
        Ok(())
    };
    edit(&request, &destination, add).await?;
    Ok(Reply::json(&json!({"ID": source.legacy_id})))
}

pub(in crate::http) async fn update(mut request: Request) -> Result<Reply> {
    let (id, (source, destination)) = (id_in_path(&request)?, in_body(&mut request).await?);
    request.authorize(|caller| destination.authorize(Access::Write, caller)).await?;
    if !with_id(&current(&request, Query::intentions()).await?, &id)?.destination.is(&destination) {
        return Err(Error::invalid("an intention's destination cannot change: delete it, and create another"));
    }
    let replace = |sources: &mut Vec<IntentionSource>, _: &Resource| {
        let place = place_of(sources, &id)?;
        sources[place] = IntentionSource { legacy_id: id.clone(), ..source.clone() };
        Ok(())
    };
    edit(&request, &destination, replace).await?;
    Ok(Reply::json(&json!({"ID": id})))
}

pub(in crate::http) async fn delete(request: Request) -> Result<Reply> {
    let (id, tenancy) = (id_in_path(&request)?, request.tenancy());
    request.require(Subject::Intention.write().within(&tenancy).of_any()).await?;
    let destination = with_id(&current(&request, Query::intentions()).await?, &id)?.destination;
    edit(&request, &destination, |sources, _| place_of(sources, &id).map(|place| drop(sources.remove(place)))).await?;
    Ok(Reply::json(&true))
}

/// Creates or replaces the one between `?source` and `?destination`. It keeps any id that it had.
pub(in crate::http) async fn put_exact(mut request: Request) -> Result<Reply> {
    let [from, destination] = ends_in_params(&request)?;
    let source = named(request.body.decode_with(written).await?.source, &from);
    let (from, cas) = (source.party(), request.params.number("cas")?);
    let set = |sources: &mut Vec<IntentionSource>, entry: &Resource| {
        require_version(cas, sources, &from, entry)?;
        let mut source = source.clone();
        // A client sends back what it was shown, which may be the entry's.
        if source.legacy_meta == entry.metadata {
            source.legacy_meta.clear();
        }
        match sources.iter_mut().find(|other| other.party().is(&from)) {
            Some(old) => *old = IntentionSource { legacy_id: old.legacy_id.clone(), ..source },
            None => sources.push(source),
        }
        Ok(())
    };
    match edit(&request, &destination, set).await {
        Err(Error::Conflict(_)) if cas.is_some() => Ok(Reply::json(&false)),
        outcome => outcome.map(|()| Reply::json(&true)),
    }
}

pub(in crate::http) async fn delete_exact(request: Request) -> Result<Reply> {
    let ([source, destination], cas) = (ends_in_params(&request)?, request.params.number("cas")?);
    let remove = |sources: &mut Vec<IntentionSource>, entry: &Resource| {
        require_version(cas, sources, &source, entry)?;
        let place = sources.iter().position(|other| other.party().is(&source));
        place.map(|place| drop(sources.remove(place))).ok_or_else(|| no_intention(&source, &destination))
    };
    match edit(&request, &destination, remove).await {
        Err(Error::NotFound(absent)) => Ok(Reply::json(&true).warnings([absent])),
        Err(Error::Conflict(_)) if cas.is_some() => Ok(Reply::json(&false)),
        outcome => outcome.map(|()| Reply::json(&true)),
    }
}

/// `?cas` is the intention's `ModifyIndex`, which is its entry's, or 0 for one that does not exist.
fn require_version(cas: Option<u64>, sources: &[IntentionSource], source: &Party, entry: &Resource) -> Result<()> {
    let version = if sources.iter().any(|other| other.party().is(source)) { entry.modify_index } else { 0 };
    let holds = cas.is_none_or(|cas| cas == version);
    holds.then_some(()).ok_or_else(|| Error::Conflict(format!("the intention's ModifyIndex is {version}")))
}

async fn in_body(request: &mut Request) -> Result<(IntentionSource, Party)> {
    let (Written { ends, source }, home) =
        (request.body.decode_with(written).await?, Party::new(&request.one_tenancy(&None)?, ""));
    let [from, to] = ends.map(|[partition, namespace, name]| home.beside(&partition, &namespace, &name));
    let mut problems = Problems::default();
    from.validate("the source", &mut problems);
    to.validate("the destination", &mut problems);
    problems.into_result()?;
    Ok((named(source, &from), to))
}

/// It keeps a peer or a group of its own, unless the party has one.
fn named(source: IntentionSource, party: &Party) -> IntentionSource {
    let Party { origin, partition, namespace, name } = party.clone();
    let (peer, group) = if origin == Origin::Here { (&*source.peer, &*source.sameness_group) } else { origin.names() };
    IntentionSource { partition, namespace, name, peer: peer.into(), sameness_group: group.into(), ..source }
}

fn place_of(sources: &[IntentionSource], id: &str) -> Result<usize> {
    let place = sources.iter().position(|source| source.legacy_id == id);
    place.ok_or_else(|| no_id(id))
}

async fn current(request: &Request, query: Query) -> Result<Answer> {
    Ok(request.uplink().await?.read(query, Consistency::Linearizable).await?.answer)
}

/// Changes the sources of a destination's entry, which goes with the last of them.
async fn edit(
    request: &Request,
    destination: &Party,
    change: impl Fn(&mut Vec<IntentionSource>, &Resource) -> Result<()>,
) -> Result<()> {
    request.authorize(|caller| destination.authorize(Access::Write, caller)).await?;
    let ((tenancy, name), deadline) = (destination.entry_key(), Instant::now() + PATIENCE);
    loop {
        let stored = current(request, destination.entry_query()).await?;
        let entry = stored.first().cloned().unwrap_or_else(|| Resource::new(name, &ServiceIntentions::default()));
        let mut data: ServiceIntentions = entry.data_as().unwrap_or_default();
        change(&mut data.sources, &entry)?;
        if data.sources.is_empty() && data.jwt.is_some() {
            let kept = "its entry asks for a JWT, which would go with the last intention";
            return Err(Error::invalid(format!("{destination}: {kept}. To end both, delete the config entry")));
        }
        let verb = if data.sources.is_empty() { Verb::DeleteCas } else { Verb::Cas };
        let (tenancy, data) = (Tenancy::spelt_out(tenancy.as_ref()), Resource::new(name, &data).data);
        match request.commit(Change::new([Op::resource(verb, Resource { tenancy, data, ..entry })])).await {
            Err(Error::Conflict(_)) if Instant::now() < deadline => sleep(LONGEST_PAUSE.mul_f64(rand::random())).await,
            outcome => return outcome.map(drop),
        }
    }
}
