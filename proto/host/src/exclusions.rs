//! What a transparent proxy leaves alone, as `redirect-traffic`'s flags and a pod's annotations both spell it.

use std::{net::Ipv4Addr, num::NonZeroU16, ops::RangeInclusive};

use ipnet::Ipv4Net;

/// A port from 1 to 65535, or the first and the last of a range with a colon or a dash between them.
pub fn port_range(text: &str) -> Option<RangeInclusive<u16>> {
    let (first, last) = text.split_once([':', '-']).unwrap_or((text, text));
    match [first, last].map(str::parse::<NonZeroU16>) {
        [Ok(first), Ok(last)] if first <= last => Some(first.get()..=last.get()),
        _ => None,
    }
}

/// An IPv4 network, or one address.
pub fn network(text: &str) -> Option<Ipv4Net> {
    text.parse().ok().or_else(|| text.parse::<Ipv4Addr>().ok().map(Ipv4Net::from))
}
