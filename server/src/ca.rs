//! The mesh's built-in CA. Its key is in the store, so any server can sign, with no entry in the log.

use std::time::{Duration, SystemTime};

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use legation_proto::{CaRoot, CaRoots, Initialize, LeafCertificate, LeafRequest, Problems, Refusal, names::WILDCARD};
use legation_store::Store;
use rcgen::{
    BasicConstraints, CertificateParams, CertificateSigningRequestParams, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose, SanType, SerialNumber,
};
use time::OffsetDateTime;
use uuid::Uuid;

use crate::server::new_epoch;

const ROOT_LIFETIME: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
const ROOT_NAME: &str = "Legation CA Root";
/// Certificates start this long before they are made, for peers whose clocks lag.
const BACKDATING: Duration = Duration::from_secs(60);

/// Makes a new cluster's trust domain and root.
pub fn found(datacenter: &str, now: SystemTime) -> Result<Initialize, rcgen::Error> {
    let (key, trust_domain) = (KeyPair::generate()?, format!("{}.consul", Uuid::new_v4()));
    // The API shows it as a JSON number, which holds 53 bits.
    let serial_number = rand::random_range(1..1 << 53);
    let mut params = params(&format!("spiffe://{trust_domain}"), serial_number.into(), now, ROOT_LIFETIME)?;
    params.distinguished_name.push(DnType::CommonName, format!("{ROOT_NAME} {serial_number}"));
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    let certificate = params.self_signed(&key)?;

    let root = CaRoot {
        id: colon_hex(digest(&SHA1_FOR_LEGACY_USE_ONLY, certificate.der()).as_ref()),
        name: ROOT_NAME.into(),
        serial_number,
        signing_key_id: colon_hex(&params.key_identifier(&key)),
        not_before_unix: params.not_before.unix_timestamp(),
        not_after_unix: params.not_after.unix_timestamp(),
        certificate_pem: certificate.pem(),
        key_type: "ec".into(),
        key_bits: 256,
        ..CaRoot::default()
    };
    let roots =
        CaRoots { trust_domain, datacenter: datacenter.into(), active_root_id: root.id.clone(), roots: vec![root] };
    Ok(Initialize { epoch: new_epoch(), roots: Some(roots), root_key: key.serialize_der().into() })
}

/// Signs a service's certificate. Only the public key is taken from the request: the name, the lifetime and the uses
/// are ours to choose.
pub(crate) fn sign_leaf(
    store: &Store,
    request: &LeafRequest,
    lifetime: Duration,
    now: SystemTime,
) -> Result<LeafCertificate, Refusal> {
    let mut problems = Problems::default();
    problems.tenancy(request.tenancy.as_ref());
    problems.name("the service's name", &request.service);
    problems.require(request.service != WILDCARD, || "a certificate cannot be for the service *".into());
    problems.into_result()?;
    let csr = CertificateSigningRequestParams::from_der(&request.csr[..].into())
        .map_err(|error| Refusal::invalid(format!("the certificate request cannot be read: {error}")))?;

    let not_ready = || Refusal::unavailable("the cluster has no CA yet");
    let (roots, root_key) = store.ca().ok_or_else(not_ready)?;
    let root = roots.roots.iter().find(|root| root.id == roots.active_root_id).ok_or_else(not_ready)?;
    let spiffe_id = roots.spiffe_id(request.tenancy.as_ref(), &request.service);
    let mut serial: [u8; 16] = rand::random();
    // Positive, and with no leading zero for DER to drop.
    serial[0] = serial[0] & 0x7f | 0x40;

    let sign = || {
        let mut params = params(&spiffe_id, SerialNumber::from_slice(&serial), now, lifetime)?;
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyAgreement];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth, ExtendedKeyUsagePurpose::ServerAuth];
        let issuer = Issuer::from_ca_cert_pem(&root.certificate_pem, KeyPair::try_from(&root_key[..])?)?;
        Ok::<_, rcgen::Error>((params.signed_by(&csr.public_key, &issuer)?, params))
    };
    let (certificate, params) = sign().map_err(|error| Refusal::unavailable(format!("the CA cannot sign: {error}")))?;
    Ok(LeafCertificate {
        chain_pem: certificate.pem() + &root.intermediate_pems.concat(),
        serial_number: colon_hex(&serial),
        spiffe_id,
        root_id: root.id.clone(),
        not_before_unix: params.not_before.unix_timestamp(),
        not_after_unix: params.not_after.unix_timestamp(),
        issued_unix: OffsetDateTime::from(now).unix_timestamp(),
        index: store.position().index,
    })
}

fn params(
    uri: &str,
    serial: SerialNumber,
    now: SystemTime,
    lifetime: Duration,
) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.subject_alt_names = vec![SanType::URI(uri.try_into()?)];
    params.serial_number = Some(serial);
    (params.not_before, params.not_after) = ((now - BACKDATING).into(), (now + lifetime).into());
    Ok(params)
}

fn colon_hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(":")
}

#[cfg(test)]
mod tests {
    use legation_proto::RefusalCode;
    use x509_parser::{extensions::GeneralName, pem::parse_x509_pem};

    use super::*;
    use crate::testing::founded_store;

    const HOUR: Duration = Duration::from_secs(3600);

    #[test]
    fn a_leaf_takes_nothing_from_the_request_but_its_key() {
        let mut greedy = CertificateParams::new(["admin.test".to_owned()]).unwrap();
        greedy.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let csr = greedy.serialize_request(&KeyPair::generate().unwrap()).unwrap().der().to_vec().into();
        let store = founded_store();
        let request = LeafRequest { tenancy: None, service: "web".into(), csr };
        let leaf = sign_leaf(&store, &request, HOUR, SystemTime::now()).unwrap();

        let pem = parse_x509_pem(leaf.chain_pem.as_bytes()).unwrap().1;
        let certificate = pem.parse_x509().unwrap();
        let identity = format!("spiffe://{}/ns/default/dc/dc1/svc/web", store.ca().unwrap().0.trust_domain);
        let names = &certificate.subject_alternative_name().unwrap().unwrap().value.general_names;
        assert_eq!(names, &[GeneralName::URI(&identity)]);
        assert!(!certificate.is_ca());
        assert_eq!(certificate.validity().not_after.timestamp(), leaf.issued_unix + 3600);
        assert_eq!(certificate.raw_serial_as_string(), leaf.serial_number);
    }

    #[test]
    fn a_request_that_is_not_one_is_refused() {
        let request = LeafRequest { tenancy: None, service: "web".into(), csr: "junk".into() };
        let refusal = sign_leaf(&founded_store(), &request, HOUR, SystemTime::now()).unwrap_err();
        assert_eq!(refusal.code(), RefusalCode::Invalid);
    }
}
