//! The handlers, one file for each area of the API.

pub(super) mod acl;
pub(super) mod agent;
pub(super) mod agent_token;
pub(super) mod catalog;
pub(super) mod config;
pub(super) mod connect;
pub(super) mod coordinate;
pub(super) mod discovery_chain;
pub(super) mod dry_run;
pub(super) mod event;
pub(super) mod explain;
pub(super) mod gateways;
pub(super) mod health;
pub(super) mod import;
pub(super) mod intentions;
pub(super) mod keyring;
pub(super) mod kv;
pub(super) mod members;
pub(super) mod operator;
pub(super) mod own_checks;
pub(super) mod own_services;
pub(super) mod peering;
pub(super) mod query;
pub(super) mod resources;
pub(super) mod rollout;
pub(super) mod session;
pub(super) mod snapshot;
pub(super) mod status;
pub(super) mod telemetry;
pub(super) mod tenancy;
pub(super) mod timeline;
pub(super) mod txn;
pub(super) mod ui;
pub(super) mod watch;

/// Decodes a request body as a handler would, with its faults as text.
#[cfg(test)]
fn decoded<T>(body: &str, decoder: impl FnOnce(&legation_hcl::Input) -> Option<T>) -> Result<T, String> {
    let value = legation_hcl::parse_json("body", body.as_bytes()).unwrap();
    legation_hcl::decode_with(&value, decoder).map(|decoded| decoded.value).map_err(|faults| faults.to_string())
}
