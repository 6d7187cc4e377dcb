//! Reading what a registration gives loosely: addresses, ports and free-form `config` maps.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::num::{NonZeroU16, NonZeroU32};
use std::str::FromStr;
use std::time::Duration;

use legation_proto::{FreeValue, free_value};

const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Reads an IP address as people register it, with or without brackets.
pub(crate) fn ip_address(text: &str) -> Option<IpAddr> {
    text.trim_matches(['[', ']']).parse().ok().map(|ip: IpAddr| ip.to_canonical())
}

pub(crate) fn port(number: u32) -> Option<NonZeroU16> {
    NonZeroU16::new(number.try_into().ok()?)
}

/// How each warning about a [`Config`] starts.
pub(crate) const IGNORED_KEY: &str = "ignoring the config key";

/// A free-form `config` map, which warns of every key that has no effect.
pub(crate) struct Config<'a> {
    owner: String,
    unread: BTreeMap<String, &'a FreeValue>,
    warnings: Vec<String>,
}

impl<'a> Config<'a> {
    pub(crate) fn new(owner: String, entries: &'a BTreeMap<String, FreeValue>) -> Self {
        let unread = entries.iter().map(|(key, value)| (key.to_ascii_lowercase(), value)).collect();
        Self { owner, unread, warnings: Vec::new() }
    }

    /// A number may be written as one or in quotes, since Consul takes both.
    pub(crate) fn take<T: FromStr>(&mut self, key: &str, expected: &str) -> Option<T> {
        let value = match self.unread.remove(key)?.kind.as_ref()? {
            free_value::Kind::Text(text) => text.parse().ok(),
            free_value::Kind::Integer(integer) => integer.to_string().parse().ok(),
            free_value::Kind::Number(number) => number.to_string().parse().ok(),
            _ => None,
        };
        if value.is_none() {
            self.warnings.push(format!("{IGNORED_KEY} {key:?} of {}: it must be {expected}", self.owner));
        }
        value
    }

    pub(crate) fn take_timeout(&mut self, key: &str) -> Duration {
        let millis: Option<NonZeroU32> = self.take(key, "a positive whole number");
        millis.map_or(DEFAULT_CONNECT_TIMEOUT, |millis| Duration::from_millis(millis.get().into()))
    }

    pub(crate) fn finish(self) -> Vec<String> {
        let Self { owner, unread, mut warnings } = self;
        warnings.extend(unread.keys().map(|key| format!("{IGNORED_KEY} {key:?} of {owner}: it is not supported")));
        warnings
    }
}
