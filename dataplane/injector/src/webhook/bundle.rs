//! A webhook's `caBundle`, which holds the certificates of all its replicas.

use pem::Pem;

/// Replicas that keep restarting each leave one behind.
const MOST_CERTIFICATES: usize = 64;

/// The bundle with each of `own` and without those that have expired, or nothing if it has each of `own` already.
pub(super) fn with(bundle: &[u8], own: &[&Pem], now_unix: i64) -> Option<Vec<u8>> {
    let mut others = pem::parse_many(bundle).unwrap_or_default();
    if own.iter().all(|certificate| others.contains(certificate)) {
        return None;
    }
    others.retain(|other| !own.contains(&other) && expiry(other).is_some_and(|expiry| expiry > now_unix));
    let newest = others.iter().skip((others.len() + own.len()).saturating_sub(MOST_CERTIFICATES));
    Some(newest.chain(own.iter().copied()).map(pem::encode).collect::<String>().into())
}

fn expiry(certificate: &Pem) -> Option<i64> {
    Some(x509_parser::parse_x509_certificate(certificate.contents()).ok()?.1.validity().not_after.timestamp())
}

#[cfg(test)]
mod tests {
    use time::OffsetDateTime;

    use super::*;

    fn expiring(unix: i64) -> Pem {
        let mut params = rcgen::CertificateParams::default();
        params.not_after = OffsetDateTime::from_unix_timestamp(1_000_000_000 + unix).unwrap();
        pem::parse(params.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap().pem()).unwrap()
    }

    fn added(bundle: &[Pem], own: &Pem) -> Option<Vec<Pem>> {
        with(pem::encode_many(bundle).as_bytes(), &[own], 1_000_000_010).map(|text| pem::parse_many(text).unwrap())
    }

    #[test]
    fn other_replicas_certificates_stay_until_they_expire() {
        let [expired, live, own] = [5, 20, 30].map(expiring);
        assert_eq!(added(&[expired, live.clone()], &own), Some(vec![live.clone(), own.clone()]));
        assert_eq!(added(&[own.clone(), live], &own), None);
    }

    #[test]
    fn a_full_bundle_loses_its_oldest() {
        let (full, own) = (Vec::from_iter((0..MOST_CERTIFICATES).map(|_| expiring(20))), expiring(30));
        assert_eq!(added(&full, &own), Some([&full[1..], &[own]].concat()));
    }
}
