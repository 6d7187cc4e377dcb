//! What a template can depend on.

use std::{collections::BTreeMap, fmt, time::Duration};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

/// Something that is watched once, however many templates read it. It has no `Debug`, since it may hold secrets.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Source {
    /// A path of the HTTP API, with its query.
    Api(String),
    /// The time that the servers of a datacenter take to answer. The empty name is this one's.
    RoundTrip(String),
    File(String),
    Url(Box<Fetch>),
    Vault(Box<Secret>),
    /// The counts that are kept of every other source.
    Statistics,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Fetch {
    pub(crate) url: String,
    pub(crate) method: String,
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) json: Option<String>,
    pub(crate) refresh: Duration,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Secret {
    /// What follows `/v1/`, with any query.
    pub(crate) path: String,
    /// What to post. Without it, the path is read.
    pub(crate) json: Option<String>,
    pub(crate) refresh: Option<Duration>,
}

/// What came of reading a source.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Reading {
    Found(Bytes),
    /// It is known not to exist.
    Absent,
    Failed(String),
}

pub(crate) const LEAF_PATH: &str = "/v1/agent/connect/ca/leaf/";
pub(crate) const KV_PATH: &str = "/v1/kv/";

impl Source {
    pub(crate) fn is_secret(&self) -> bool {
        matches!(self, Self::Vault(_)) || matches!(self, Self::Api(path) if path.starts_with(LEAF_PATH))
    }

    /// Whether what it gives is JSON, and not a file's or a key's own bytes.
    pub(crate) fn is_json(&self) -> bool {
        match self {
            Self::Api(path) => !path.split_once('?').is_some_and(|(_, query)| query.split('&').any(|it| it == "raw=")),
            Self::File(_) => false,
            _ => true,
        }
    }

    /// Whether it must not be read on a guess, since reading it has effects or takes account of the other sources.
    pub(crate) fn is_deliberate(&self) -> bool {
        matches!(self, Self::Url(_) | Self::Vault(_) | Self::Statistics) || self.is_secret()
    }

    pub(crate) fn name_bytes(&self) -> usize {
        let sent = |json: &Option<String>| json.as_ref().map_or(0, String::len);
        match self {
            Self::Api(name) | Self::RoundTrip(name) | Self::File(name) => name.len(),
            Self::Url(fetch) => {
                let headers = fetch.headers.iter().map(|(name, value)| name.len() + value.len());
                fetch.url.len() + fetch.method.len() + sent(&fetch.json) + headers.sum::<usize>()
            }
            Self::Vault(secret) => secret.path.len() + sent(&secret.json),
            Self::Statistics => 0,
        }
    }
}

/// Its name in logs and statistics, which leaves out a URL's password and query.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Api(path) => f.write_str(path),
            Self::RoundTrip(datacenter) => write!(f, "round-trip:{datacenter}"),
            Self::File(path) => write!(f, "file:{path}"),
            Self::Url(fetch) => {
                let (scheme, rest) = fetch.url.split_once("://").unwrap_or(("?", &fetch.url));
                let rest = rest.split(['?', '#']).next().unwrap_or_default();
                let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
                write!(f, "{scheme}://{}{path}", authority.rsplit('@').next().unwrap_or_default())
            }
            Self::Vault(secret) => write!(f, "vault:{}", secret.path),
            Self::Statistics => f.write_str("statistics"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_urls_name_shows_no_credentials() {
        let (url, method) = ("https://me:p@ss@host:8443/a@b?key=secret".into(), "GET".into());
        let fetch = Fetch { url, method, headers: BTreeMap::new(), json: None, refresh: Duration::ZERO };
        assert_eq!(Source::Url(fetch.into()).to_string(), "https://host:8443/a@b");
    }
}
