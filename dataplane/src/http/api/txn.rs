//! `/v1/txn`.

mod decode;

use std::time::Duration;

use http::StatusCode;
use legation_proto::{Change, Op, Outcome, Refusal, RefusalCode, Row, row::Kind};
use serde::Serialize;

use self::decode::Operation;
use super::kv::Pair;
use crate::{
    http::{
        error::{Error, Result},
        read::{Mode, with_leader},
        reply::Reply,
        request::Request,
    },
    json,
};

const MAX_OPERATIONS: usize = 128;

pub(in crate::http) async fn apply(mut request: Request) -> Result<Reply> {
    // Every transaction is linearizable, which satisfies any mode that makes sense.
    Mode::of(&request)?;
    let operations: Vec<Operation> = request.body.decode().await?;
    if operations.len() > MAX_OPERATIONS {
        return Err(Error::TooLarge(format!("a transaction has at most {MAX_OPERATIONS} operations")));
    }
    let datacenter = request.datacenter().await?;
    let (ops, refusals) = sort_out(operations, &datacenter)?;
    let change = Change::with_results(ops);
    let is_read_only = change.is_read_only();
    let outcome =
        if refusals.is_empty() { request.submit(change).await? } else { Outcome { refusals, ..Outcome::default() } };
    let reply = report(&outcome, &datacenter)?.warnings(outcome.warnings);
    Ok(if is_read_only { with_leader(reply, true, Duration::ZERO) } else { reply })
}

/// The operations that can be sent, and a refusal for each whose verb is unknown.
fn sort_out(operations: Vec<Operation>, datacenter: &str) -> Result<(Vec<Op>, Vec<Refusal>)> {
    let (mut ops, mut refusals) = (Vec::new(), Vec::new());
    for (op_index, operation) in (0..).zip(operations) {
        match operation.into_op(datacenter)? {
            Ok(op) => ops.push(op),
            Err(refusal) => refusals.push(Refusal { op_index, ..refusal }),
        }
    }
    Ok((ops, refusals))
}

fn report(Outcome { results, refusals, .. }: &Outcome, datacenter: &str) -> Result<Reply> {
    if refusals.is_empty() {
        let results = results.iter().filter_map(|row| Touched::new(row, datacenter)).collect();
        return Ok(Reply::json(&Report { results: Some(results), errors: None }));
    }
    if let Some(refusal) =
        refusals.iter().find(|refusal| matches!(refusal.code(), RefusalCode::TooLarge | RefusalCode::Busy))
    {
        return Err(refusal.clone().into());
    }
    let errors =
        refusals.iter().map(|refusal| Failure { op_index: refusal.op_index, what: &refusal.message }).collect();
    Ok(Reply::json(&Report { results: None, errors: Some(errors) }).status(StatusCode::CONFLICT))
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Report<'a> {
    results: Option<Vec<Touched<'a>>>,
    errors: Option<Vec<Failure<'a>>>,
}

#[derive(Serialize)]
enum Touched<'a> {
    #[serde(rename = "KV")]
    Kv(Pair<'a>),
    Node(json::Node<'a>),
    Service(json::Service<'a>),
    Check(json::Check<'a>),
}

impl<'a> Touched<'a> {
    fn new(row: &'a Row, datacenter: &'a str) -> Option<Self> {
        match row.kind.as_ref()? {
            Kind::KvEntry(entry) => Some(Self::Kv(Pair::new(entry))),
            Kind::Node(node) => Some(Self::Node(json::Node::new(node, datacenter))),
            Kind::Service(service) => Some(Self::Service(json::Service::stored(service))),
            Kind::Check(check) => Some(Self::Check(json::Check::new(check))),
            _ => None,
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Failure<'a> {
    op_index: u32,
    what: &'a str,
}
