//! Writing certificates: a root, a cross-signature of one, and what leaves have in common with those.

use legation_proto::Refusal;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, Issuer, KeyIdMethod, KeyPair,
    KeyUsagePurpose, PublicKeyData, SanType, SerialNumber, SignatureAlgorithm, SigningKey, SubjectPublicKeyInfo,
};
use time::OffsetDateTime;
use x509_parser::prelude::X509Certificate;

use super::{
    chain::{Chain, ROOT_NAME, key_id, to_pem},
    failed,
};

/// Certificates start this long before they are made, for peers whose clocks lag.
pub(super) const BACKDATING_SECONDS: i64 = 60;
/// Places among the fields that a certificate's signature covers.
const ISSUER_FIELD: usize = 3;
const SUBJECT_FIELD: usize = 5;

/// A new self-signed root.
pub(super) fn root(trust_domain: &str, key: &KeyPair, now: i64, seconds: u64) -> Result<Chain, Refusal> {
    // The API shows it as a JSON number, which holds 53 bits.
    let serial_number: u64 = rand::random_range(1..1 << 53);
    let mut params = of_a_ca(params(serial_number.into(), now, now + seconds as i64)?);
    params.subject_alt_names = vec![uri(&format!("spiffe://{trust_domain}"))?];
    params.distinguished_name.push(DnType::CommonName, format!("{ROOT_NAME} {serial_number}"));
    Ok(Chain::of_root(params.self_signed(key).map_err(failed)?.der().to_vec()))
}

/// The name and key of the root of `new`, vouched for by the signer of `old`, in PEM.
pub(super) fn cross_signature(new: &Chain, old: &Chain, old_key: &KeyPair, now: i64) -> Result<String, Refusal> {
    let root = new.root()?;
    let end = old.end_unix()?.min(root.validity().not_after.timestamp());
    let mut params = of_a_ca(params(SerialNumber::from_slice(&serial()), now, end)?);
    params.key_identifier_method = identifier_of(&root);
    let public_key = SubjectPublicKeyInfo::from_der(root.public_key().raw)
        .map_err(|_| Refusal::invalid("the key of RootCert's root is of a kind that cannot be cross-signed"))?;
    sign(params, Some(root.subject().as_raw()), &public_key, &old.signer()?, old_key)
}

pub(super) fn params(serial: SerialNumber, now: i64, end: i64) -> Result<CertificateParams, Refusal> {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.serial_number = Some(serial);
    params.not_before = OffsetDateTime::from_unix_timestamp(now - BACKDATING_SECONDS).map_err(failed)?;
    params.not_after = OffsetDateTime::from_unix_timestamp(end).map_err(failed)?;
    Ok(params)
}

pub(super) fn serial() -> [u8; 16] {
    let mut serial: [u8; 16] = rand::random();
    // Positive, and with no leading zero for DER to drop.
    serial[0] = serial[0] & 0x7f | 0x40;
    serial
}

pub(super) fn uri(uri: &str) -> Result<SanType, Refusal> {
    Ok(SanType::URI(uri.try_into().map_err(failed)?))
}

/// Signs a certificate, and gives it in PEM. `subject` is a name in DER, in place of the one in `params`.
///
/// rcgen cannot write a name that repeats an attribute, as `DC=example, DC=com` does, and a name that differs by a
/// byte breaks the chain. So it writes a draft, and the names are copied into that before it is signed.
pub(super) fn sign(
    mut params: CertificateParams,
    subject: Option<&[u8]>,
    public_key: &impl PublicKeyData,
    issuer: &X509Certificate,
    key: &KeyPair,
) -> Result<String, Refusal> {
    params.use_authority_key_identifier_extension = true;
    let mut drafter = CertificateParams::default();
    drafter.key_identifier_method = identifier_of(issuer);
    let draft = params.signed_by(public_key, &Issuer::new(drafter, Unsigned(key))).map_err(failed)?;

    let mut certificate = split(draft.der())?;
    let mut fields = split(&certificate[0])?;
    fields[ISSUER_FIELD] = issuer.subject().as_raw().into();
    if let Some(subject) = subject {
        fields[SUBJECT_FIELD] = subject.into();
    }
    certificate[0] = join(&fields);
    let signature = key.sign(&certificate[0]).map_err(failed)?;
    certificate[2] = yasna::construct_der(|writer| writer.write_bitvec_bytes(&signature, signature.len() * 8));
    Ok(to_pem(&join(&certificate)))
}

pub(super) fn of_a_ca(mut params: CertificateParams) -> CertificateParams {
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    params
}

fn identifier_of(certificate: &X509Certificate) -> KeyIdMethod {
    KeyIdMethod::PreSpecified(key_id(certificate).unwrap_or_default().into())
}

fn split(sequence: &[u8]) -> Result<Vec<Vec<u8>>, Refusal> {
    yasna::parse_der(sequence, |reader| reader.collect_sequence_of(|item| item.read_der())).map_err(failed)
}

fn join(items: &[Vec<u8>]) -> Vec<u8> {
    yasna::construct_der(|writer| {
        writer.write_sequence(|list| items.iter().for_each(|item| list.next().write_der(item)))
    })
}

/// Names a key's algorithm in a draft, and spares it the work of signing that.
struct Unsigned<'a>(&'a KeyPair);

impl PublicKeyData for Unsigned<'_> {
    fn der_bytes(&self) -> &[u8] {
        self.0.der_bytes()
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        self.0.algorithm()
    }
}

impl SigningKey for Unsigned<'_> {
    fn sign(&self, _draft: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        Ok(vec![0])
    }
}
