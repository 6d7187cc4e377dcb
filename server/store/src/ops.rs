//! Running the operations of a change.

mod catalog;
mod catalog_guards;
mod endpoints;
mod events;
mod imports;
mod kv;
mod members;
mod owners;
mod replicas;
mod resources;
mod sessions;
mod status;
mod tenancies;
mod verbs;

use std::collections::BTreeSet;

use legation_proto::{
    Change, Op, Outcome, Refusal, RefusalCode, Row,
    limits::{CHANGE_BYTES, RESULT_BYTES},
    op::Kind,
};
use prost::Message;

use crate::{Grant, Shown, draft::Draft};

/// Runs every operation, even after one has failed, so that the outcome lists each refusal.
///
/// A caller who lacks a permission learns only that, since other refusals tell of what is stored.
pub(crate) fn run(draft: &mut Draft, change: Change, grant: &Grant) -> Outcome {
    if change.encoded_len() > CHANGE_BYTES {
        return too_large(format!("the change is over {CHANGE_BYTES} bytes")).into();
    }
    if let Err(refusal) = grant.require_valid(draft.unix_millis) {
        return refusal.into();
    }
    let results = change.with_results.then(Vec::new);
    let mut report = Report { grant, results, result_bytes: 0, warnings: BTreeSet::new() };
    let mut refusals = Vec::new();
    for (op_index, op) in (0..).zip(change.ops) {
        if let Err(refusal) = run_op(draft, op, &mut report) {
            refusals.push(Refusal { op_index, ..refusal });
        }
    }
    if refusals.iter().any(Refusal::is_denial) {
        refusals.retain(Refusal::is_denial);
    }
    if !refusals.is_empty() {
        return Outcome { refusals, ..Outcome::default() };
    }
    // Entries that depend on each other may be written in any order within one change.
    if let Err(refusal) = draft.check_chains().and_then(|()| draft.check_support()) {
        return refusal.into();
    }
    let warnings = report.warnings.into_iter().collect();
    Outcome { results: report.results.unwrap_or_default(), warnings, ..Outcome::default() }
}

fn run_op(draft: &mut Draft, mut op: Op, report: &mut Report) -> Result<(), Refusal> {
    let placed = tenancies::place(&mut op, draft);
    match run_placed(draft, op, report) {
        Err(refusal) if refusal.is_denial() => Err(refusal),
        result => placed.and(result),
    }
}

fn run_placed(draft: &mut Draft, op: Op, report: &mut Report) -> Result<(), Refusal> {
    endpoints::require_other_node(&op)?;
    match op.kind.ok_or_else(|| Refusal::invalid("the operation is of no known kind"))? {
        Kind::Kv(op) => kv::run(draft, verb(op.verb)?, operand(op.entry)?, report),
        Kind::Node(op) => verbs::run(draft, verb(op.verb)?, operand(op.node)?, report),
        Kind::Service(op) => verbs::run(draft, verb(op.verb)?, operand(op.service)?, report),
        Kind::Check(op) => verbs::run(draft, verb(op.verb)?, operand(op.check)?, report),
        Kind::Resource(op) => resources::run(draft, *op, report),
        Kind::Session(op) => sessions::run(draft, verb(op.verb)?, operand(op.session)?, report),
        // A node joins and leaves by its certificate, which the server has checked.
        Kind::Join(node) => draft.authorize_join(&node, report.grant).and_then(|()| draft.join(*node)),
        Kind::Leave(node) => draft.leave(*node),
        Kind::Fire(event) => events::fire(draft, *event, report),
    }
}

fn verb<V: TryFrom<i32>>(number: i32) -> Result<V, Refusal> {
    V::try_from(number).map_err(|_| Refusal::invalid(format!("the verb {number} is unknown")))
}

fn operand<T>(value: Option<T>) -> Result<T, Refusal> {
    value.ok_or_else(|| Refusal::invalid("the operation has no value to work on"))
}

/// The caller of a change, and what they are told if it takes effect.
struct Report<'a> {
    grant: &'a Grant,
    /// Absent if they are not wanted, or no longer fit.
    results: Option<Vec<Row>>,
    result_bytes: usize,
    warnings: BTreeSet<String>,
}

impl Report<'_> {
    /// Adds to the results what the caller may see. The rows are only made if they are wanted.
    fn results(&mut self, rows: impl IntoIterator<Item = impl Into<Row>>) -> Result<(), Refusal> {
        let Some(results) = &mut self.results else { return Ok(()) };
        for row in rows.into_iter().map(Into::into) {
            let row = match self.grant.shows(&row) {
                Shown::Whole => row,
                Shown::Redacted(row) => row,
                Shown::Hidden => continue,
            };
            self.result_bytes += row.encoded_len();
            if self.result_bytes > RESULT_BYTES {
                self.results = None;
                return Err(too_large(format!("the results are over {RESULT_BYTES} bytes")));
            }
            results.push(row);
        }
        Ok(())
    }

    fn warn(&mut self, warning: String) {
        self.warnings.insert(warning);
    }
}

/// Requires that what is described was last modified at the expected index, where 0 means that it is absent.
fn expect_index(current: Option<u64>, expected: u64, describe: impl FnOnce() -> String) -> Result<(), Refusal> {
    let fault = match current {
        _ if current.unwrap_or(0) == expected => return Ok(()),
        None => format!("does not exist, so it is not at index {expected}"),
        Some(_) if expected == 0 => "already exists".into(),
        Some(current) => format!("is at index {current}, not {expected}"),
    };
    Err(conflict(format!("{} {fault}", describe())))
}

fn missing_verb() -> Refusal {
    Refusal::invalid("the verb is missing")
}

fn not_found(what: String) -> Refusal {
    Refusal::new(RefusalCode::NotFound, format!("{what} does not exist"))
}

fn conflict(message: String) -> Refusal {
    Refusal::new(RefusalCode::Conflict, message)
}

fn too_large(message: String) -> Refusal {
    Refusal::new(RefusalCode::TooLarge, message)
}
