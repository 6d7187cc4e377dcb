//! `/v1/session`.

use std::{collections::BTreeSet, time::Duration};

use legation_hcl::{Fields, Input, Kind as Written, parse_duration};
use legation_local::decode::written_tenancy;
use legation_proto::{
    All, Change, LIVENESS_CHECK, Op, Outcome, Query, RowType, Session, SessionBehavior, SessionVerb, Tenancy,
    query::Kind,
};
use legation_uplink::Answer;
use serde::Serialize;

use super::catalog::decode::saturating_nanos;
use crate::{
    http::{
        error::{Error, Result},
        reply::Reply,
        request::Request,
        selection::typed,
    },
    json::{self, Indexes, Place},
};

const DEFAULT_LOCK_DELAY: Duration = Duration::from_secs(15);
/// A lock delay that is a number below this is in seconds, and otherwise in nanoseconds.
const LOCK_DELAY_IN_SECONDS_BELOW: u64 = 1000;
/// Patroni looks for this at the start of a 500.
const INVALID_TTL: &str = "Invalid Session TTL";
const BEHAVIORS: [(&str, SessionBehavior); 2] =
    [("release", SessionBehavior::Release), ("delete", SessionBehavior::Delete)];

pub(in crate::http) async fn create(mut request: Request) -> Result<Reply> {
    #[derive(Serialize)]
    struct Created<'a> {
        #[serde(rename = "ID")]
        id: &'a str,
    }

    let (mut session, of_checks) = request.body.decode_with(definition).await?;
    let own = request.tenancy_for(&session.tenancy);
    if of_checks.iter().any(|written| Tenancy::canonical(Tenancy::filled(Some(written), own.as_ref()).as_ref()) != own)
    {
        return Err(Error::invalid("ServiceChecks: a session rests only on checks of its own namespace"));
    }
    if session.node.is_empty() {
        session.node.clone_from(&request.context.local.node().name);
    }
    let outcome = match request.commit(Change::with_results([Op::session(SessionVerb::Create, session)])).await {
        Err(Error::Invalid(message)) if message.starts_with(INVALID_TTL) => Err(Error::BadSession(message)),
        result => result,
    }?;
    Ok(Reply::json(&Created { id: &resulting(&outcome)?.id }).warnings(outcome.warnings))
}

pub(in crate::http) async fn renew(request: Request) -> Result<Reply> {
    let outcome = request.submit(Change::with_results([on_named(&request, SessionVerb::Renew)])).await?.accepted()?;
    Ok(Reply::json(&[Shown::new(resulting(&outcome)?)]))
}

pub(in crate::http) async fn destroy(request: Request) -> Result<Reply> {
    request.confirm([on_named(&request, SessionVerb::Destroy)]).await
}

pub(in crate::http) async fn info(request: Request) -> Result<Reply> {
    sessions(&request, Kind::Session(request.name.clone())).await
}

pub(in crate::http) async fn of_node(request: Request) -> Result<Reply> {
    sessions(&request, Kind::NodeSessions(request.name.clone())).await
}

pub(in crate::http) async fn list(request: Request) -> Result<Reply> {
    sessions(&request, Kind::Sessions(All {})).await
}

async fn sessions(request: &Request, kind: Kind) -> Result<Reply> {
    let namespaces = request.namespaces();
    let render = |answer: &Answer| {
        Reply::list(typed::<Session>(answer).filter(|(_, session)| namespaces.include(&session.tenancy)), Shown::new)
    };
    request.read(Query::new(kind), render).await
}

fn on_named(request: &Request, verb: SessionVerb) -> Op {
    Op::session(verb, Session { id: request.name.clone(), ..Session::default() })
}

fn resulting(outcome: &Outcome) -> Result<&Session> {
    outcome.results.iter().find_map(Session::in_row).ok_or_else(|| Error::Internal("the server sent no session".into()))
}

/// A session, and the tenancies that its service checks name.
fn definition(input: &Input) -> Option<(Session, Vec<Tenancy>)> {
    input.fields(|fields| {
        let (service_checks, of_checks): (_, Vec<_>) =
            fields.list_with("service_checks", service_check).into_iter().unzip();
        fields.ignore(["id", "create_index", "modify_index"]);
        let (ttl_text, ttl) = fields.with("ttl", ttl).unwrap_or_default();
        let session = Session {
            tenancy: written_tenancy(fields),
            name: fields.or_default("name"),
            node: fields.or_default("node"),
            lock_delay_nanos: saturating_nanos(fields.with("lock_delay", lock_delay).unwrap_or(DEFAULT_LOCK_DELAY)),
            behavior: fields.nonzero("behavior").and_then(|input| input.word(&BEHAVIORS)).unwrap_or_default().into(),
            ttl_nanos: saturating_nanos(ttl),
            ttl_text,
            node_checks: node_checks(fields),
            service_checks,
            ..Session::default()
        };
        (session, of_checks.into_iter().flatten().collect())
    })
}

fn ttl(input: &Input) -> Option<(String, Duration)> {
    let text = input.text()?;
    Some((text.to_owned(), if text.is_empty() { Duration::ZERO } else { input.accept(parse_duration(text))? }))
}

fn lock_delay(input: &Input) -> Option<Duration> {
    let delay: Duration = input.decode()?;
    let (nanos, is_number) =
        (saturating_nanos(delay), input.values().iter().all(|value| !matches!(value.kind, Written::String(_))));
    Some(if is_number && nanos < LOCK_DELAY_IN_SECONDS_BELOW { Duration::from_secs(nanos) } else { delay })
}

/// A session rests on its node's liveness unless it has a list of its own, even an empty one, under either name.
fn node_checks(fields: &mut Fields) -> Vec<String> {
    let lists = ["node_checks", "checks"].map(|key| fields.optional::<Vec<String>>(key));
    let mut checks =
        lists.into_iter().flatten().reduce(|one, other| [one, other].concat()).unwrap_or(vec![LIVENESS_CHECK.into()]);
    let mut seen = BTreeSet::new();
    checks.retain(|check| seen.insert(check.clone()));
    checks
}

fn service_check(input: &Input) -> Option<(String, Option<Tenancy>)> {
    input.fields(|fields| (fields.required("id"), written_tenancy(fields)))
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Shown<'a> {
    #[serde(rename = "ID")]
    id: &'a str,
    name: &'a str,
    node: &'a str,
    lock_delay: u64,
    behavior: Option<&'static str>,
    #[serde(rename = "TTL")]
    ttl: &'a str,
    node_checks: &'a [String],
    service_checks: Option<Vec<ServiceCheck<'a>>>,
    #[serde(flatten)]
    place: Place<'a>,
    #[serde(flatten)]
    indexes: Indexes,
}

#[derive(Serialize)]
struct ServiceCheck<'a> {
    #[serde(rename = "ID")]
    id: &'a str,
}

impl<'a> Shown<'a> {
    fn new(session: &'a Session) -> Self {
        let service_checks = json::unless_empty(&session.service_checks);
        Self {
            id: &session.id,
            name: &session.name,
            node: &session.node,
            lock_delay: session.lock_delay_nanos,
            behavior: BEHAVIORS.iter().find(|(_, behavior)| *behavior == session.behavior()).map(|(word, _)| *word),
            ttl: &session.ttl_text,
            node_checks: &session.node_checks,
            service_checks: service_checks.map(|ids| ids.iter().map(|id| ServiceCheck { id }).collect()),
            place: Place::of(&session.tenancy),
            indexes: Indexes { create_index: session.create_index, modify_index: session.modify_index },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::http::api::decoded;

    fn session(body: &str) -> Session {
        decoded(body, definition).unwrap().0
    }

    #[test]
    fn a_small_number_is_a_lock_delay_in_seconds() {
        let delay = |value| Duration::from_nanos(session(&format!(r#"{{"LockDelay": {value}}}"#)).lock_delay_nanos);
        let expected = [15_000, 0, 3000, 2000, 1].map(Duration::from_millis);
        assert_eq!(["null", "0", "3", "2000000000", r#""0.001s""#].map(delay), expected);
        assert_eq!(delay(r#""3ns""#), Duration::from_nanos(3));
    }

    #[test]
    fn only_a_session_that_lists_no_checks_at_all_gets_the_liveness_check() {
        assert_eq!(session("{}").node_checks, [LIVENESS_CHECK]);
        assert_eq!(session(r#"{"checks": []}"#).node_checks, [""; 0]);
        assert_eq!(session(r#"{"NodeChecks": ["b", "a"], "Checks": ["a", "c"]}"#).node_checks, ["b", "a", "c"]);
    }

    #[test]
    fn a_ttl_keeps_its_spelling() {
        let Session { ttl_text, ttl_nanos, .. } = session(r#"{"ttl": "10.0s"}"#);
        assert_eq!((ttl_text.as_str(), ttl_nanos), ("10.0s", 10_000_000_000));
    }
}
