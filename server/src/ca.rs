//! The mesh's CA. Its key is in the store, so any server can sign, with no entry in the log.
//!
//! [`rotation`] and the modules under it are pure. [`changes`] and [`signing`] are their shell.

mod chain;
mod changes;
mod delegation;
mod issue;
mod key;
mod leaf;
mod rotation;
mod settings;
mod signing;
#[cfg(test)]
mod tests;

use std::time::SystemTime;

use legation_proto::{Authority, CaRoot, CaRoots, Initialize, Refusal};
use legation_store::Store;
use time::OffsetDateTime;
use uuid::Uuid;

use self::{chain::Chain, key::KeyKind};
pub(crate) use self::{
    changes::{answer, delegate, found_secondary, keep_forever},
    delegation::require_same_mesh,
    signing::{Signing, sign_leaf},
};
use crate::{lifetime::Lifetime, stamps::new_epoch};

/// Makes a new cluster's trust domain and root.
pub fn found(datacenter: &str, now: SystemTime) -> Result<Initialize, Refusal> {
    let (key, trust_domain) = (KeyKind::DEFAULT.generate()?, format!("{}.consul", Uuid::new_v4()));
    let now = OffsetDateTime::from(now).unix_timestamp();
    let root = issue::root(&trust_domain, &key, now, settings::ROOT_SECONDS)?.describe(KeyKind::DEFAULT)?;
    let roots =
        CaRoots { trust_domain, datacenter: datacenter.into(), active_root_id: root.id.clone(), roots: vec![root] };
    Ok(Initialize {
        epoch: new_epoch(),
        roots: Some(roots),
        root_key: key.serialize_der().into(),
        ..Default::default()
    })
}

pub(crate) fn root_lifetime(store: &Store) -> Option<Lifetime> {
    let (_, root) = active(store.authority()?).ok()?;
    let what = format!("the mesh's root {}", root.id);
    Some(Lifetime { what, start_unix: root.not_before_unix, end_unix: root.not_after_unix })
}

pub(crate) fn intermediate_lifetimes(store: &Store) -> Vec<Lifetime> {
    let chain = store.authority().and_then(|authority| active_chain(authority).ok());
    chain.and_then(|chain| chain.intermediate_lifetimes().ok()).unwrap_or_default()
}

fn authority(store: &Store) -> Result<Authority, Refusal> {
    store.authority().cloned().ok_or_else(not_founded)
}

fn active(authority: &Authority) -> Result<(&CaRoots, &CaRoot), Refusal> {
    let roots = authority.roots.as_ref().ok_or_else(not_founded)?;
    Ok((roots, roots.roots.iter().find(|root| root.id == roots.active_root_id).ok_or_else(not_founded)?))
}

/// The operator's certificates, if they brought any.
fn own_certificates(authority: &Authority) -> Option<&str> {
    authority.settings.as_ref().map(|settings| settings.certificates_pem.as_str()).filter(|pem| !pem.is_empty())
}

fn active_chain(authority: &Authority) -> Result<Chain, Refusal> {
    if !authority.delegation_pem.is_empty() {
        return Chain::delegated(&authority.delegation_pem);
    }
    Chain::read(own_certificates(authority).unwrap_or(&active(authority)?.1.certificate_pem))
}

fn not_founded() -> Refusal {
    Refusal::unavailable("the cluster has no CA yet")
}

fn failed(error: impl std::fmt::Display) -> Refusal {
    Refusal::unavailable(format!("the CA has failed: {error}"))
}

/// Runs work that may take long with an RSA key.
async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    tokio::task::spawn_blocking(work).await.map_err(failed)?
}

fn colon_hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(":")
}
