//! The CPU and memory that a sidecar asks for.

use serde_json::{Value, json};

use super::annotations::Annotations;

/// What an idle dataplane and Envoy use, with some room. There is no limit by default, since Envoy's needs follow its traffic.
const REQUESTS: [(&str, &str); 2] = [("cpu", "25m"), ("memory", "64Mi")];

const UNITS: [(&str, f64); 10] = [
    ("Ki", 1024.0),
    ("Mi", (1u64 << 20) as f64),
    ("Gi", (1u64 << 30) as f64),
    ("Ti", (1u64 << 40) as f64),
    ("m", 1e-3),
    ("k", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("T", 1e12),
    ("", 1.0),
];

struct Quantity {
    text: String,
    amount: f64,
}

pub(super) fn read(annotations: &mut Annotations) -> Value {
    let mut resources = json!({});
    for (resource, default) in REQUESTS {
        let [request_name, limit_name] = ["request", "limit"].map(|end| format!("sidecar-proxy-{resource}-{end}"));
        let request = annotations.with(&request_name, quantity).or_else(|| quantity(default).ok());
        // As in consul-k8s, 0 takes away a default.
        let limit = annotations.with(&limit_name, quantity).filter(|limit| limit.amount > 0.0);
        let mut request = request.as_ref().filter(|request| request.amount > 0.0);
        if let Some((asked, limit)) = request.zip(limit.as_ref()).filter(|(asked, limit)| asked.amount > limit.amount) {
            if annotations.is_on_pod(&request_name) {
                annotations.fault(&request_name, format!("{} is more than the limit of {}", asked.text, limit.text));
            }
            request = Some(limit);
        }
        for (side, quantity) in [("requests", request), ("limits", limit.as_ref())] {
            quantity.into_iter().for_each(|quantity| resources[side][resource] = quantity.text.as_str().into());
        }
    }
    resources
}

fn quantity(text: &str) -> Result<Quantity, String> {
    let amount = UNITS.into_iter().find_map(|(unit, size)| {
        let number = text.strip_suffix(unit).filter(|it| unit.is_empty() || !it.contains(['e', 'E']))?;
        Some(number.parse::<f64>().ok()? * size).filter(|amount| amount.is_finite() && amount.is_sign_positive())
    });
    let amount = amount.ok_or_else(|| format!("{text:?} is not a quantity, such as 250m or 128Mi"))?;
    Ok(Quantity { text: text.into(), amount })
}
