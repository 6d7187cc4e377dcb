//! The `Destination` of a service's defaults.

use std::{collections::BTreeSet, net::IpAddr};

use legation_proto::{Problems, acl::digest};

use crate::mesh::{
    Destination,
    routing::{is_hostname, port},
};

const MAX_ADDRESSES: usize = 256;

impl Destination {
    /// Each address, after the name of the subset by which a proxy asks its gateway for that one.
    pub fn subsets(&self) -> impl Iterator<Item = (String, &str)> {
        // No resolver's subset has an underscore, and an address may be too long for a label.
        self.addresses.iter().map(|address| (format!("to_{}", hex::encode(&digest(address)[..8])), address.as_str()))
    }

    pub(super) fn find_problems(&self, problems: &mut Problems) {
        port("Destination.Port", self.port, problems);
        problems.require((1..=MAX_ADDRESSES).contains(&self.addresses.len()), || {
            format!("Destination needs 1 to {MAX_ADDRESSES} Addresses")
        });
        let mut seen = BTreeSet::new();
        for address in self.addresses.iter().take(MAX_ADDRESSES) {
            problems.require(address.parse::<IpAddr>().is_ok() || is_hostname(address), || {
                format!("Destination.Addresses: {address:?} is not an IP address or a hostname")
            });
            problems.require(seen.insert(address), || format!("Destination.Addresses has {address:?} twice"));
        }
    }
}
