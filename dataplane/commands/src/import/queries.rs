//! Prepared queries.

use serde_json::Value;

use super::{
    Transfer,
    document::{Document, Kind, Losses, carry},
    ledger::Label,
    reader::{AT_ONCE, text},
};
use crate::Result;

const QUERY: Kind = Kind { noun: "prepared query", route: "query", at_once: AT_ONCE };

pub(super) async fn copy(transfer: &mut Transfer<'_>) -> Result<()> {
    let mut both: [Vec<Value>; 2] = [transfer.consul.get("query").await?, transfer.legation.get("query").await?];
    for bound in both[0].extract_if(.., |query| !text(query, "Session").is_empty()) {
        transfer.ledger.leave(QUERY.noun, label(&bound), "it ends with its session");
    }
    carry(transfer, &QUERY, both.map(|all| all.into_iter().map(document).collect()), &mut Losses::default()).await
}

fn document(body: Value) -> Document {
    let unique_name = Some(text(&body, "Name").to_owned()).filter(|name| !name.is_empty());
    Document { id: text(&body, "ID").into(), label: label(&body), unique_name, needs: Vec::new(), body }
}

/// Whoever has the id of a query may run it, with the token that it lends.
fn label(query: &Value) -> Label {
    match text(query, "Name") {
        "" => Label { description: format!("for {}", text(&query["Service"], "Service")), ..Label::default() },
        name => name.into(),
    }
}
