//! Tries a write on a copy of the store, and answers queries with and without it.

use legation_proto::{
    Bearer, Change, Outcome, Query, Refusal, RefusalCode, Rehearsal, RehearsalRequest, RehearsedAnswer, ResourceId,
    Rows, limits::RESULT_BYTES, names, op,
};
use legation_resources::hooks_of;
use legation_store::{Grant, Shown, Store, version_needed};
use prost::Message;

use super::{affected::Affected, aside, may_see};
use crate::{
    caller::unknown,
    server::Server,
    stamps::{separate_uids, unix_millis},
};

/// A dataplane generates the configuration of each twice.
const PROXIES_LISTED: usize = 1000;
/// Of one list of rows, and of the answers before the last.
const PART_BYTES: usize = RESULT_BYTES / 4;

pub(crate) async fn rehearse(server: &Server, bearer: Bearer, request: RehearsalRequest) -> Result<Rehearsal, Refusal> {
    let _place = server.inquiries.take_place()?;
    let store = server.current_store().await?;
    aside(move || perform(&store, &store.grant(&bearer), request)).await
}

fn perform(store: &Store, grant: &Grant, request: RehearsalRequest) -> Result<Rehearsal, Refusal> {
    let now = unix_millis();
    grant.require_valid(now)?;
    let (mut rehearsal, mut changed) = (Rehearsal::default(), None);
    if let Some(mut op) = request.op {
        let entry = op.resource.as_ref().map(|resource| resource.id()).unwrap_or_default();
        separate_uids(&mut op);
        let change = Change::new([op::Kind::Resource(Box::new(op)).into()]);
        store.require_version("the request", version_needed(&legation_proto::command::Kind::Change(change.clone())))?;
        let (outcome, after) = store.supposing(change, grant, now);
        if !outcome.refusals.is_empty() {
            return Ok(Rehearsal { outcome: Some(outcome), ..rehearsal });
        }
        if request.with_proxies {
            let tenancy = hooks_of(&entry.type_name)?.scope().clip(entry.tenancy.as_ref());
            list_proxies(&ResourceId { tenancy, ..entry }, &request.service, [store, &after], grant, &mut rehearsal);
        }
        (rehearsal.outcome, changed) = (Some(outcome), Some(after));
    }
    rehearsal.outcome.get_or_insert_with(|| Outcome { index: store.position().index, ..Outcome::default() });
    let mut bytes = rehearsal.encoded_len();
    for query in request.queries {
        let answer = answer(&query.canonical(), store, changed.as_ref(), grant);
        let answer = answer.unwrap_or_else(|refusal| RehearsedAnswer { refusal: Some(refusal), ..Default::default() });
        bytes += answer.encoded_len();
        rehearsal.answers.push(answer);
        if bytes > PART_BYTES {
            break;
        }
    }
    Ok(rehearsal)
}

fn list_proxies(entry: &ResourceId, service: &str, stores: [&Store; 2], grant: &Grant, into: &mut Rehearsal) {
    let (affected, mut bytes) = (stores.map(|store| Affected::by(entry, store)), 0);
    let wanted = stores[0].proxies().filter(|proxy| service.is_empty() || names::same(service, proxy.identity()));
    for proxy in wanted.filter(|proxy| affected.iter().any(|affected| affected.includes(proxy))) {
        into.total_proxies += 1;
        if into.proxies.len() < PROXIES_LISTED && bytes < PART_BYTES && may_see(grant, proxy) {
            let instance = stores[0].instance_of(proxy);
            bytes += instance.encoded_len();
            into.proxies.push(instance);
        }
    }
}

fn answer(query: &Query, store: &Store, changed: Option<&Store>, grant: &Grant) -> Result<RehearsedAnswer, Refusal> {
    query.kind.as_ref().ok_or_else(unknown)?;
    grant.may_ask(query)?;
    let before = rows(query, store, grant)?;
    let after = changed.map(|changed| rows(query, changed, grant)).transpose()?.filter(|after| *after != before);
    Ok(RehearsedAnswer { before: Some(before), after, refusal: None })
}

/// What the feed would show this caller.
fn rows(query: &Query, store: &Store, grant: &Grant) -> Result<Rows, Refusal> {
    let (mut shown, mut bytes, sees_all) = (Rows::default(), 0, grant.sees_all(query));
    for (_, row) in store.rows(query) {
        let row = match if sees_all { Shown::Whole } else { grant.shows_in(query, &row) } {
            Shown::Whole => row,
            Shown::Redacted(row) => row,
            Shown::Hidden => {
                shown.filtered = true;
                continue;
            }
        };
        bytes += row.encoded_len();
        if bytes > PART_BYTES {
            return Err(Refusal::new(RefusalCode::TooLarge, format!("an answer is over {PART_BYTES} bytes")));
        }
        shown.rows.push(row);
    }
    Ok(shown)
}
