//! The attributes that rows have beside the API's fields. They are in lower case, and no dump shows them.

use base64::prelude::{BASE64_STANDARD, Engine};
use minijinja::Value;

/// Looks up a field of the row.
type Row<'a> = &'a dyn Fn(&str) -> Option<Value>;

/// From the best to the worst.
const STATUSES: [&str; 3] = ["passing", "warning", "critical"];

pub(super) fn derive(name: &str, row: Row) -> Option<Value> {
    match name {
        "address" => address(row),
        "port" => inner(row, "Service", "Port"),
        "endpoint" => endpoint(row),
        "status" => status(row).map(Value::from),
        "weight" => weight(row),
        "meta" => meta(row),
        "text" => text(row),
        _ => None,
    }
}

fn inner(row: Row, part: &str, field: &str) -> Option<Value> {
    row(part)?.get_attr(field).ok().filter(|value| !value.is_undefined())
}

fn address(row: Row) -> Option<Value> {
    let own = inner(row, "Service", "Address")?;
    if own.is_true() { Some(own) } else { inner(row, "Node", "Address") }
}

fn endpoint(row: Row) -> Option<Value> {
    let (address, port) = (address(row)?, inner(row, "Service", "Port")?);
    let host = address.as_str()?;
    Some(if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }.into())
}

fn status(row: Row) -> Option<&'static str> {
    let rank = |check: Value| {
        let status = check.get_attr("Status").unwrap_or_default();
        STATUSES.iter().position(|known| status.as_str() == Some(known)).unwrap_or(STATUSES.len() - 1)
    };
    Some(STATUSES[row("Checks")?.try_iter().ok()?.map(rank).max().unwrap_or_default()])
}

fn weight(row: Row) -> Option<Value> {
    let weights = inner(row, "Service", "Weights")?;
    match status(row)? {
        "passing" => weights.get_attr("Passing").ok(),
        "warning" => weights.get_attr("Warning").ok(),
        _ => Some(0.into()),
    }
}

/// The node's pairs, and over them the service's.
fn meta(row: Row) -> Option<Value> {
    let layers = match row("Meta") {
        Some(own) => vec![own],
        None => vec![inner(row, "Node", "Meta")?, inner(row, "Service", "Meta").unwrap_or_default()],
    };
    let pairs = layers.iter().filter_map(|layer| layer.as_object()?.try_iter_pairs()).flatten();
    Some(Value::from_pairs(pairs))
}

fn text(row: Row) -> Option<Value> {
    row("Key")?;
    BASE64_STANDARD.decode(row("Value")?.as_str().unwrap_or_default()).ok().map(text_or_bytes)
}

/// What is not UTF-8 stays bytes, so that `b64encode` loses none of it.
pub(super) fn text_or_bytes(bytes: Vec<u8>) -> Value {
    String::from_utf8(bytes).map_or_else(|error| Value::from_bytes(error.into_bytes()), Value::from)
}
