//! Several clusters, federated or peered.

mod federation;
mod networks;
mod partitions;
mod peering;

use legation_e2e::{Http, Reply, eventually_eq};
use serde_json::json;

/// Puts an instance in the catalog, on a node that is named as it is.
#[track_caller]
fn register(http: &Http, id: &str, address: &str) {
    let service = json!({"ID": id, "Service": id.split('-').next(), "Port": 80});
    http.put("/v1/catalog/register", json!({"Node": id, "Address": address, "Service": service})).ok();
}

/// The ids of the instances in an answer about health. A failure has none.
fn ids(reply: Reply) -> Vec<String> {
    let instances = if reply.status == 200 { reply.json() } else { json!([]) };
    instances.as_array().unwrap().iter().map(|it| it["Service"]["ID"].as_str().unwrap().into()).collect()
}

#[track_caller]
fn wait_for_ids<const N: usize>(http: &Http, path: &str, expected: [&str; N]) {
    eventually_eq(path, || ids(http.get(path)), expected);
}

#[track_caller]
fn assert_fails(reply: Reply, status: u16, phrase: &str) {
    assert!(reply.status == status && reply.text().contains(phrase), "{} {}", reply.status, reply.text());
}
