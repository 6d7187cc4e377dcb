//! The CA's settings: their defaults and their limits.

use std::time::Duration;

use legation_hcl::format_duration;
use legation_proto::{Authority, CaSettings, Problems, Refusal};

use super::active;

pub(super) const YEAR_SECONDS: u64 = 365 * 24 * 3600;
pub(super) const ROOT_SECONDS: u64 = 10 * YEAR_SECONDS;
const LEAF_SECONDS: u64 = 72 * 3600;
pub(super) const LEAVES_PER_SECOND: f64 = 50.0;
/// A built-in root is replaced when one of this many parts of its life is left, and a leaf must fit in that part.
pub(super) const ROOT_PARTS: u64 = 3;

/// The settings with their defaults filled in, and the kind of the key that is in use.
pub(super) fn in_force(authority: &Authority) -> CaSettings {
    let given = authority.settings.clone().unwrap_or_default();
    let first = |choices: &[u64], default| choices.iter().copied().find(|seconds| *seconds > 0).unwrap_or(default);
    let (key_type, key_bits) =
        active(authority).map(|(_, root)| (root.key_type.clone(), root.key_bits)).unwrap_or_default();
    CaSettings {
        leaf_seconds: first(&[given.leaf_seconds, authority.default_leaf_seconds], LEAF_SECONDS),
        root_seconds: first(&[given.root_seconds], ROOT_SECONDS),
        leaves_per_second: given.leaves_per_second.or(Some(LEAVES_PER_SECOND)),
        key_type,
        key_bits,
        certificates_pem: given.certificates_pem,
    }
}

pub(super) fn validate(settings: &CaSettings) -> Result<(), Refusal> {
    let mut problems = Problems::default();
    let mut within = |name: &str, seconds: u64, least: u64, most: u64, reason: &str| {
        let [from, to] = [least, most].map(|seconds| format_duration(Duration::from_secs(seconds)));
        problems.require((least..=most).contains(&seconds), || format!("{name} must be from {from}{reason} to {to}"));
    };
    within("LeafCertTTL", settings.leaf_seconds, 10, YEAR_SECONDS, "");
    let least = ROOT_PARTS * settings.leaf_seconds.min(YEAR_SECONDS);
    within("RootCertTTL", settings.root_seconds, least, 100 * YEAR_SECONDS, ", which is three times LeafCertTTL,");
    let rate = settings.leaves_per_second();
    problems.require(rate == 0.0 || rate >= 0.01, || "CSRMaxPerSecond must be 0.01 or more, or 0 for no limit".into());
    problems.into_result()
}
