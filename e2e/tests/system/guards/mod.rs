//! Every way in, tried with no token, a wrong one and the right one; and what is noted and limited on the way.

mod audit;
mod prepared;
mod routes;
mod rpcs;

use std::path::{Path, PathBuf};

use legation_e2e::Http;
use serde_json::json;

pub(crate) fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// The secret and the accessor of a new token with these rules.
pub(crate) fn token_with(admin: &Http, rules: &str) -> (String, String) {
    let name = format!("policy-{:x}", rand::random::<u64>());
    admin.put("/v1/acl/policy", json!({ "Name": name, "Rules": rules })).ok();
    let token = admin.put("/v1/acl/token", json!({ "Policies": [{ "Name": name }] })).json();
    let text = |key: &str| token[key].as_str().unwrap().to_owned();
    (text("SecretID"), text("AccessorID"))
}
