//! A service's certificate.

use legation_proto::{Authority, LeafCertificate, LeafRequest, Problems, Refusal, names::WILDCARD};
use rcgen::{CertificateSigningRequestParams, ExtendedKeyUsagePurpose, IsCa, KeyUsagePurpose, SanType, SerialNumber};

use super::{active, active_chain, colon_hex, failed, issue, key, settings};

/// Only the public key is taken from the request: the name, the lifetime and the uses are ours to choose.
pub(super) fn sign(authority: &Authority, request: &LeafRequest, now: i64) -> Result<LeafCertificate, Refusal> {
    let mut problems = Problems::default();
    problems.tenancy(request.tenancy.as_ref());
    problems.name("the service's name", &request.service);
    problems.require(request.service != WILDCARD, || "a certificate cannot be for the service *".into());
    problems.into_result()?;
    let csr = CertificateSigningRequestParams::from_der(&request.csr[..].into())
        .map_err(|error| Refusal::invalid(format!("the certificate request cannot be read: {error}")))?;

    let ((roots, root), chain) = (active(authority)?, active_chain(authority)?);
    let end = chain.end_unix()?.min(now + settings::in_force(authority).leaf_seconds as i64);
    if end <= now {
        return Err(Refusal::unavailable("the CA's certificate has expired: see `dataplane connect ca set-config`"));
    }
    let (spiffe_id, serial) = (roots.spiffe_id(request.tenancy.as_ref(), &request.service), issue::serial());
    let mut params = issue::params(SerialNumber::from_slice(&serial), now, end)?;
    params.subject_alt_names = vec![issue::uri(&spiffe_id)?];
    for name in &request.dns_names {
        params.subject_alt_names.push(SanType::DnsName(name.as_str().try_into().map_err(failed)?));
    }
    params.is_ca = IsCa::ExplicitNoCa;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyAgreement];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth, ExtendedKeyUsagePurpose::ServerAuth];
    let certificate = issue::sign(params, None, &csr.public_key, &chain.signer()?, &key::stored(&authority.key)?)?;
    Ok(LeafCertificate {
        chain_pem: certificate + &root.intermediate_pems.concat(),
        serial_number: colon_hex(&serial),
        spiffe_id,
        root_id: root.id.clone(),
        not_before_unix: now - issue::BACKDATING_SECONDS,
        not_after_unix: end,
        issued_unix: now,
        root_not_after_unix: root.not_after_unix,
        index: 0,
    })
}
