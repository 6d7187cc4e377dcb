//! A secondary datacenter's CA: the primary's roots, and an intermediate of its own under the active one.

use legation_proto::{Authority, CaRoot, CaRoots, CaSettings, Delegation, DelegationRequest, Refusal, names};
use legation_store::Store;
use rcgen::{
    BasicConstraints, CertificateParams, CertificateSigningRequestParams, DnType, IsCa, KeyPair, SerialNumber,
};

use super::{
    active, active_chain,
    chain::Chain,
    failed, issue,
    key::{self, KeyKind},
    settings::{self, ROOT_PARTS, YEAR_SECONDS},
};

/// The primary's answer to a request.
pub(super) fn grant(authority: &Authority, request: &DelegationRequest, now: i64) -> Result<Delegation, Refusal> {
    let (roots, settings) =
        (active(authority)?.0, CaSettings { certificates_pem: String::new(), ..settings::in_force(authority) });
    let chain_pem = if request.csr.is_empty() { String::new() } else { sign(authority, request, &settings, now)? };
    Ok(Delegation { roots: Some(roots.clone()), settings: Some(settings), chain_pem })
}

fn sign(
    authority: &Authority,
    request: &DelegationRequest,
    settings: &CaSettings,
    now: i64,
) -> Result<String, Refusal> {
    let (chain, datacenter) = (active_chain(authority)?, names::parse_datacenter(&request.datacenter)?);
    if !chain.may_delegate()? {
        return Err(Refusal::invalid(
            "the path length of the primary's RootCert leaves no room for a secondary's intermediate",
        ));
    }
    let csr = CertificateSigningRequestParams::from_der(&request.csr[..].into()).map_err(failed)?;
    let end = chain.end_unix()?.min(now + YEAR_SECONDS.max(ROOT_PARTS * settings.leaf_seconds) as i64);
    let serial = issue::serial();
    let mut params = issue::of_a_ca(issue::params(SerialNumber::from_slice(&serial), now, end)?);
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.subject_alt_names = vec![issue::uri(&format!("spiffe://{}", active(authority)?.0.trust_domain))?];
    params.distinguished_name.push(DnType::OrganizationalUnitName, datacenter);
    params.distinguished_name.push(DnType::CommonName, format!("Legation CA {}", hex::encode(serial)));
    Ok(issue::sign(params, None, &csr.public_key, &chain.signer()?, &key::stored(&authority.key)?)? + &chain.pem())
}

/// A key that never leaves this datacenter, and the request to have it certified.
pub(super) fn request() -> Result<(KeyPair, Vec<u8>), Refusal> {
    let key = KeyKind::DEFAULT.generate()?;
    let csr = CertificateParams::default().serialize_request(&key).map_err(failed)?.der().to_vec();
    Ok((key, csr))
}

pub(super) fn needs_signing(current: &Authority, primary: &Delegation, now: i64) -> Result<bool, Refusal> {
    let is_rotated =
        primary.roots.as_ref().is_some_and(|roots| active(current).is_ok_and(|(_, it)| it.id != roots.active_root_id));
    Ok(is_rotated || active_chain(current)?.is_due(now)?)
}

/// Refuses a primary that is not the one which this datacenter was founded from.
pub(crate) fn require_same_mesh(store: &Store, primary: &Delegation) -> Result<(), Refusal> {
    match (store.ca(), &primary.roots) {
        (Some((ours, _)), Some(theirs)) if ours.trust_domain != theirs.trust_domain => Err(Refusal::invalid(format!(
            "the primary datacenter has the trust domain {}, and this one has {}: restore the primary from a backup",
            theirs.trust_domain, ours.trust_domain
        ))),
        _ => Ok(()),
    }
}

/// The CA with the primary's roots and settings and, if the primary has signed for `key`, a new intermediate.
pub(super) fn follow(
    current: &Authority,
    datacenter: &str,
    primary: Delegation,
    key: Option<&KeyPair>,
    now: i64,
) -> Result<Authority, Refusal> {
    let mut next = Authority { settings: primary.settings, ..current.clone() };
    if let Some(key) = key {
        (next.key, next.delegation_pem) = (key.serialize_der().into(), primary.chain_pem);
    }
    let own = current.roots.clone().unwrap_or_default().roots;
    let mut roots = CaRoots { datacenter: datacenter.into(), ..primary.roots.unwrap_or_default() };
    for root in &mut roots.roots {
        let known = own.iter().find(|known| known.id == root.id);
        (root.create_index, root.modify_index) = known.map_or((0, 0), |known| (known.create_index, known.modify_index));
        if root.id == roots.active_root_id {
            root.intermediate_pems
                .insert(0, Chain::delegated(&next.delegation_pem)?.intermediate_pems().swap_remove(0));
        }
    }
    // Leaves were signed here under an old root for as long as the primary was out of reach.
    next.leaves_end_unix.retain(|_, end| now <= *end);
    let is_needed = |root: &CaRoot| {
        next.leaves_end_unix.contains_key(&root.id) || active(current).is_ok_and(|(_, it)| it.id == root.id)
    };
    let dropped =
        Vec::from_iter(own.into_iter().filter(|root| roots.roots.iter().all(|it| it.id != root.id) && is_needed(root)));
    roots.roots.splice(..0, dropped);
    Ok(Authority { roots: Some(roots), ..next })
}
