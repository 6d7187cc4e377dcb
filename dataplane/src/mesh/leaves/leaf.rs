//! A certificate with its key, and when to replace it.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use legation_proto::{CaRoots, LeafCertificate, Tenancy};
use legation_xds::Identity;

/// The least time between two certificates, whatever their lifetime and whatever the roots say.
const MIN_AGE: Duration = Duration::from_secs(1);
/// After a change of root, peers get this long to learn of it, which matters where it could not be cross-signed.
const ROTATION_DELAY: Duration = Duration::from_secs(1);
/// Dataplanes then spread their requests over this long. The servers put off those that are still too many.
const ROTATION_SPREAD: Duration = Duration::from_secs(4);

/// A service's certificate and its private key.
#[derive(Clone, PartialEq, prost::Message)]
#[prost(skip_debug)]
pub struct Leaf {
    /// The service that it names.
    #[prost(string, tag = "1")]
    pub service: String,
    /// What the servers issued.
    #[prost(message, required, tag = "2")]
    pub certificate: LeafCertificate,
    /// The key, as PKCS #8.
    #[prost(string, tag = "3")]
    pub private_key_pem: String,
    /// For blocking queries: it is above that of every earlier leaf of this dataplane.
    #[prost(uint64, tag = "4")]
    pub index: u64,
    /// When it arrived, by this host's clock.
    #[prost(uint64, tag = "5")]
    pub(super) received_unix_millis: u64,
    /// Where the service is, in canonical form.
    #[prost(message, optional, tag = "6")]
    pub tenancy: Option<Tenancy>,
    /// The hosts that it names too, for an ingress gateway.
    #[prost(string, repeated, tag = "7")]
    pub(super) dns_names: Vec<String>,
}

/// Whom a leaf is for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Holder {
    /// In canonical form.
    pub tenancy: Option<Tenancy>,
    /// As it was asked for, since peers may compare the name in a certificate letter by letter.
    pub service: String,
    /// The hosts that an ingress gateway serves.
    pub dns_names: Vec<String>,
}

impl Holder {
    /// A service, which has no other name.
    pub fn service(tenancy: &Option<Tenancy>, service: &str) -> Self {
        Self { tenancy: Tenancy::canonical(tenancy.as_ref()), service: service.into(), dns_names: Vec::new() }
    }
}

impl Leaf {
    /// What a proxy that holds it presents and trusts.
    pub(in crate::mesh) fn identity(&self, roots: &CaRoots) -> Option<Identity> {
        Identity::new(roots.clone(), self.certificate.chain_pem.clone(), self.private_key_pem.clone())
    }

    pub(super) fn holder(&self) -> Holder {
        Holder { tenancy: self.tenancy.clone(), service: self.service.clone(), dns_names: self.dns_names.clone() }
    }

    pub(super) fn has_expired(&self, now: SystemTime) -> bool {
        self.time_left(now).is_zero()
    }

    pub(super) fn time_left(&self, now: SystemTime) -> Duration {
        time_until(self.certificate.not_after_unix, now)
    }

    /// Whether it is in the last quarter of its life, by when it should long have been renewed.
    pub(super) fn is_near_end(&self, now: SystemTime) -> bool {
        self.time_left(now) <= self.life() / 4
    }

    fn life(&self) -> Duration {
        seconds(self.certificate.not_after_unix - self.certificate.issued_unix)
    }

    /// When to ask for the next one, given a random `jitter` from 0 to 1, and when another root was seen to be active.
    ///
    /// That is 45% to 55% through its life. The life counts from its arrival, which neither the backdating of
    /// certificates nor a difference between clocks can shift.
    pub(super) fn renewal_time(&self, jitter: f64, root_changed: Option<SystemTime>) -> SystemTime {
        let received = UNIX_EPOCH + Duration::from_millis(self.received_unix_millis);
        let by_age = received + self.life().mul_f64(0.45 + jitter / 10.0);
        let by_root = root_changed.map_or(by_age, |changed| changed + ROTATION_DELAY + ROTATION_SPREAD.mul_f64(jitter));
        by_age.min(by_root).max(received + MIN_AGE)
    }
}

pub(super) fn time_until(unix_time: i64, now: SystemTime) -> Duration {
    seconds(unix_time).saturating_sub(now.duration_since(UNIX_EPOCH).unwrap_or_default())
}

fn seconds(count: i64) -> Duration {
    Duration::from_secs(count.try_into().unwrap_or_default())
}

impl fmt::Debug for Leaf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { service, certificate: LeafCertificate { serial_number, .. }, .. } = self;
        f.debug_struct("Leaf").field("service", service).field("serial_number", serial_number).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Backdated by a minute, and received by a host whose clock is 500 s behind the server's.
    fn leaf(life: i64) -> Leaf {
        let certificate = LeafCertificate {
            not_before_unix: 1440,
            issued_unix: 1500,
            not_after_unix: 1500 + life,
            ..Default::default()
        };
        Leaf { certificate, private_key_pem: "very secret".into(), received_unix_millis: 1_000_000, ..Leaf::default() }
    }

    fn at(seconds: f64) -> SystemTime {
        UNIX_EPOCH + Duration::from_secs_f64(seconds)
    }

    #[test]
    fn a_leaf_is_renewed_about_halfway_through_its_life() {
        assert_eq!([0.0, 1.0].map(|jitter| leaf(10).renewal_time(jitter, None)), [at(1004.5), at(1005.5)]);
        assert_eq!(leaf(259_200).renewal_time(0.5, None), at(130_600.0));
    }

    #[test]
    fn a_change_of_root_brings_renewal_forward_and_never_puts_it_off() {
        assert_eq!(leaf(3600).renewal_time(0.5, Some(at(1100.0))), at(1103.0));
        assert_eq!(leaf(10).renewal_time(0.5, Some(at(1100.0))), at(1005.0));
    }

    #[test]
    fn nothing_makes_renewal_spin() {
        assert_eq!(leaf(-5).renewal_time(0.0, None), at(1001.0));
        assert_eq!(leaf(3600).renewal_time(0.0, Some(at(1000.0))), at(1001.0));
    }

    #[test]
    fn a_leaf_expires_when_its_certificate_does() {
        assert_eq!([1509.9, 1510.0].map(|now| leaf(10).has_expired(at(now))), [false, true]);
        assert_eq!([1507.4, 1507.5].map(|now| leaf(10).is_near_end(at(now))), [false, true]);
    }

    #[test]
    fn the_key_is_never_printed() {
        assert!(!format!("{:?}", leaf(10)).contains("very secret"));
    }
}
