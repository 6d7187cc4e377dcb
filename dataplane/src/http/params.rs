//! A request's query parameters.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use legation_hcl::parse_duration;
use legation_proto::names;

use super::error::{Error, Result};

/// Consul's clients send these to any route, whatever its use for them, so ignoring one is not worth a warning.
const HABITUAL: [&str; 14] = [
    "cached",
    "consistent",
    "dc",
    "global",
    "hash",
    "index",
    "local-only",
    "max_stale",
    "pretty",
    "relay-factor",
    "segment",
    "stale",
    "token",
    "wait",
];

/// The decoded pairs of a query string. Of a repeated parameter that takes one value, the first counts.
///
/// It notes which are looked at, so that no route need list what it takes. Clones share the notes.
#[derive(Clone, Debug)]
pub(super) struct Params(Arc<[Param]>);

#[derive(Debug)]
struct Param {
    name: String,
    value: String,
    was_read: AtomicBool,
}

impl Params {
    pub(super) fn parse(query: &str) -> Self {
        let pairs = form_urlencoded::parse(query.as_bytes()).into_owned();
        Self(pairs.map(|(name, value)| Param { name, value, was_read: false.into() }).collect())
    }

    /// A warning that names the parameters that nothing has read. Their values may be secret.
    pub(super) fn ignored(&self) -> Option<String> {
        let unread = self.0.iter().filter(|param| !param.was_read.load(Relaxed) && !HABITUAL.contains(&&*param.name));
        let names: Vec<_> = unread.map(|param| format!("?{}", param.name)).collect();
        (!names.is_empty()).then(|| format!("ignored, as this route has no use for it: {}", names.join(", ")))
    }

    /// Spares a warning about a parameter that clients are known to send to this route for nothing.
    pub(super) fn overlook(&self, name: &'static str) {
        self.all(name).for_each(drop);
    }

    /// Whether a flag is present, whatever its value: `?recurse=false` recurses in Consul too.
    pub(super) fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|param| param.name == name).map(Param::read)
    }

    pub(super) fn all(&self, name: &'static str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |param| param.name == name).map(Param::read)
    }

    /// The value, unless it is empty, which is how clients send what they leave unset.
    pub(super) fn text(&self, name: &str) -> Option<&str> {
        self.get(name).filter(|value| !value.is_empty())
    }

    /// A number. An empty one is a mistake, since a write that lost its `?cas` must not go ahead.
    pub(super) fn number(&self, name: &str) -> Result<Option<u64>> {
        let number = |value: &str| value.parse().map_err(|_| mistake(name, value, "a whole number below 2^64"));
        self.get(name).map(number).transpose()
    }

    pub(super) fn duration(&self, name: &str) -> Result<Option<Duration>> {
        let duration = |value| parse_duration(value).map_err(|_| mistake(name, value, "a duration such as 30s"));
        self.text(name).map(duration).transpose()
    }

    /// A flag whose value counts. With no value it is true.
    pub(super) fn boolean(&self, name: &str) -> Result<Option<bool>> {
        let boolean = |value: &str| match value.to_ascii_lowercase().as_str() {
            "" | "1" | "t" | "true" => Ok(true),
            "0" | "f" | "false" => Ok(false),
            _ => Err(mistake(name, value, "true or false")),
        };
        self.get(name).map(boolean).transpose()
    }

    /// Refuses a request that has more than one of these.
    pub(super) fn at_most_one(&self, names: &[&str]) -> Result<()> {
        let mut given = names.iter().filter(|name| self.has(name));
        match (given.next(), given.next()) {
            (Some(one), Some(other)) => Err(Error::invalid(format!("?{one} and ?{other} cannot be used together"))),
            _ => Ok(()),
        }
    }
}

impl Param {
    fn read(&self) -> &str {
        self.was_read.store(true, Relaxed);
        &self.value
    }
}

/// Refuses an unsupported setting, unless it is empty or has the value that changes nothing.
pub(super) fn refuse_unless(harmless: &str, setting: &str, value: &str) -> Result<()> {
    if value.trim().is_empty() || names::same(value, harmless) {
        return Ok(());
    }
    Err(Error::invalid(format!("{setting} is not supported, and the answer for {value:?} would be wrong without it")))
}

fn mistake(name: &str, value: &str, expected: &str) -> Error {
    Error::invalid(format!("?{name} must be {expected}, not {value:?}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn params(query: &str) -> Params {
        Params::parse(query)
    }

    #[test]
    fn a_flag_counts_by_its_presence() {
        assert!(
            ["recurse", "recurse=", "recurse=false", "a=1&recurse=True"]
                .iter()
                .all(|query| params(query).has("recurse"))
        );
        assert!(!params("recursed&a=recurse").has("recurse"));
    }

    #[test]
    fn values_are_decoded_as_a_form() {
        assert_eq!(params("tag=a+b&x&tag=c%3Dd").all("tag").collect::<Vec<_>>(), ["a b", "c=d"]);
    }

    #[test]
    fn a_boolean_is_true_without_a_value() {
        let passing = |query| params(query).boolean("passing").unwrap();
        assert_eq!(
            ["", "passing", "passing=True", "passing=0"].map(passing),
            [None, Some(true), Some(true), Some(false)]
        );
    }

    #[test]
    fn what_was_never_read_is_named_unless_clients_always_send_it() {
        let given = params("pasing=secret&raw&cas=1&cas=2&stale&wait=1s");
        assert!(given.clone().has("raw") && given.has("cas"));
        assert_eq!(given.ignored().unwrap(), "ignored, as this route has no use for it: ?pasing, ?cas");
        assert_eq!(params("index=1&token=t&dc=dc1").ignored(), None);
    }

    #[test]
    fn what_picks_rows_is_named_unless_the_route_overlooks_it() {
        let given = params("tag=a&tag=b&near=n&connect&recurse&separator=/");
        given.overlook("tag");
        assert!(given.ignored().unwrap().ends_with(": ?near, ?connect, ?recurse, ?separator"));
    }

    #[test]
    fn a_bad_value_is_named() {
        let params = params("cas=&wait=5&passing=maybe");
        assert_eq!(params.number("cas").unwrap_err().to_string(), r#"?cas must be a whole number below 2^64, not """#);
        assert_eq!(
            params.duration("wait").unwrap_err().to_string(),
            r#"?wait must be a duration such as 30s, not "5""#
        );
        assert_eq!(
            params.boolean("passing").unwrap_err().to_string(),
            r#"?passing must be true or false, not "maybe""#
        );
    }
}
