//! `kv`.

pub(crate) mod transfer;

use std::io::{self, IsTerminal};

use base64::prelude::{BASE64_STANDARD, Engine};
use legation_proto::limits::VALUE_BYTES;
use serde::{Deserialize, Deserializer, de};
use serde_json::{Value, json};

use crate::{
    Client, Error, Report, Result, Run,
    data::{self, Data},
    text,
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Print a key's value, or list the keys that have a prefix
    #[command(after_help = "Examples:\n  dataplane kv get app/port\n  dataplane kv get --keys app/")]
    Get(Get),
    /// Write a key
    #[command(after_help = "Examples:\n  dataplane kv put app/port 8080\n  dataplane kv put app/config @app.yml")]
    Put(Put),
    /// Delete a key, or the keys that have a prefix
    Delete(Delete),
    /// Print the keys that have a prefix, as the JSON that `import` reads
    #[command(after_help = "Example:\n  dataplane kv export app/ >app.json")]
    Export(transfer::Export),
    /// Write the keys of an export
    #[command(after_help = "Example:\n  dataplane kv import @app.json")]
    Import(transfer::Import),
}

impl Run for Command {
    async fn run(self, client: &Client) -> Result<Report> {
        match self {
            Self::Get(get) => get.run(client).await,
            Self::Put(put) => put.run(client).await,
            Self::Delete(delete) => delete.run(client).await,
            Self::Export(export) => export.run(client).await,
            Self::Import(import) => import.run(client).await,
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Entry {
    pub(crate) key: String,
    #[serde(deserialize_with = "from_base64")]
    pub(crate) value: Vec<u8>,
    pub(crate) flags: u64,
    #[serde(default)]
    pub(crate) session: String,
    lock_index: u64,
    create_index: u64,
    pub(crate) modify_index: u64,
}

fn from_base64<'de, D: Deserializer<'de>>(field: D) -> Result<Vec<u8>, D::Error> {
    BASE64_STANDARD.decode(Option::<String>::deserialize(field)?.unwrap_or_default()).map_err(de::Error::custom)
}

/// People write keys as paths, so one leading slash is not part of the key.
pub(crate) fn without_root(key: &str) -> &str {
    key.strip_prefix('/').unwrap_or(key)
}

#[derive(clap::Args)]
pub(crate) struct Get {
    /// The key, or with --recurse or --keys the prefix
    #[arg(required_unless_present_any = ["recurse", "keys"])]
    key: Option<String>,
    /// Print KEY:VALUE for each key that has the prefix
    #[arg(long)]
    recurse: bool,
    /// Print only the names of the keys that have the prefix
    #[arg(long)]
    keys: bool,
    /// With --keys and without --recurse, end each name at this text; empty for whole names
    #[arg(long, default_value = "/", value_name = "TEXT")]
    separator: String,
    /// Also print the indexes, flags and session
    #[arg(long)]
    detailed: bool,
    /// Print values in base64
    #[arg(long)]
    base64: bool,
}

impl Run for Get {
    async fn run(self, client: &Client) -> Result<Report> {
        let key = without_root(self.key.as_deref().unwrap_or_default());
        let request = client.get("kv").name(key);
        if self.keys {
            let separator = (!self.recurse).then_some(&self.separator);
            let keys: Vec<String> = request.switch("keys", true).params("separator", separator).send().await?.all()?;
            return Ok(Report::new(text::lines(&keys), keys.into()));
        }
        let reply = request.switch("recurse", self.recurse).send().await?;
        let (entries, json): (Vec<Entry>, Vec<Value>) = (reply.all()?, reply.all()?);
        if self.recurse {
            return Ok(Report::new(self.list(&entries), json.into()));
        }
        let found = entries.first().zip(json.into_iter().next());
        let (entry, json) = found.ok_or_else(|| Error::Refused(format!("there is no key {key:?}")))?;
        Ok(Report::new(if self.detailed { self.details(entry).into() } else { self.bare_value(entry) }, json))
    }
}

impl Get {
    fn list(&self, entries: &[Entry]) -> String {
        if self.detailed {
            entries.iter().map(|entry| self.details(entry)).collect::<Vec<_>>().join("\n")
        } else {
            text::lines(entries.iter().map(|entry| format!("{}:{}", entry.key, self.value(entry))))
        }
    }

    fn details(&self, entry: &Entry) -> String {
        text::fields([
            ("CreateIndex", &entry.create_index as _),
            ("Flags", &entry.flags as _),
            ("Key", &entry.key as _),
            ("LockIndex", &entry.lock_index as _),
            ("ModifyIndex", &entry.modify_index as _),
            ("Session", if entry.session.is_empty() { &"-" as _ } else { &entry.session as _ }),
            ("Value", &self.value(entry) as _),
        ])
    }

    /// A file or a pipe gets the very bytes.
    fn bare_value(&self, entry: &Entry) -> Vec<u8> {
        let is_shown = self.base64 || io::stdout().is_terminal();
        let mut value = if is_shown { text::escape_block(&self.value(entry)).into() } else { entry.value.clone() };
        value.push(b'\n');
        value
    }

    fn value(&self, entry: &Entry) -> String {
        if self.base64 { BASE64_STANDARD.encode(&entry.value) } else { String::from_utf8_lossy(&entry.value).into() }
    }
}

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("locking").args(["acquire", "release"]).requires("session").conflicts_with("cas")))]
pub(crate) struct Put {
    /// The key
    key: String,
    /// The value itself, @FILE, or - for standard input [default: empty]
    #[arg(allow_hyphen_values = true)]
    value: Option<Data>,
    /// The value is in base64: store what that stands for
    #[arg(long)]
    base64: bool,
    /// A number to keep with the key, for its readers to interpret
    #[arg(long, value_name = "NUMBER")]
    flags: Option<u64>,
    #[command(flatten)]
    condition: Condition,
    /// Write only if --session can take the key's lock
    #[arg(long)]
    acquire: bool,
    /// Write only if --session holds the key's lock, and give that up
    #[arg(long)]
    release: bool,
    /// The session for --acquire or --release
    #[arg(long, value_name = "ID", requires = "locking")]
    session: Option<String>,
}

#[derive(clap::Args)]
struct Condition {
    /// Check and set: act only if the key is at --modify-index
    #[arg(long, requires = "modify_index")]
    cas: bool,
    /// The ModifyIndex that --cas expects; 0 is a key that does not exist
    #[arg(long, requires = "cas", value_name = "INDEX")]
    modify_index: Option<u64>,
}

impl Condition {
    fn failure(&self, key: &str) -> Error {
        Error::Refused(match self.modify_index {
            Some(index @ 1..) => format!("CAS failed: {key:?} is not at ModifyIndex {index}"),
            _ => format!("CAS failed: {key:?} exists already"),
        })
    }
}

impl Run for Put {
    async fn run(self, client: &Client) -> Result<Report> {
        let key = &self.key;
        if key.starts_with('/') {
            return Err(Error::Invalid(format!("leave out the slash at the start of {key:?}")));
        }
        // The dataplane applies the limit on values. This one leaves room for base64.
        let mut value = self.value.map(|data| data.read(2 * VALUE_BYTES)).transpose()?.unwrap_or_default();
        if self.base64 {
            value = data::decode_base64(&value).ok_or_else(|| Error::Invalid("the value is not base64".into()))?;
        }
        let request = client.put("kv").name(key).params("flags", self.flags).params("cas", self.condition.modify_index);
        let request = request.params(if self.acquire { "acquire" } else { "release" }, &self.session);
        match (request.body(value).send().await?.json()?, self.acquire, self.release) {
            (true, ..) => Ok(Report::line(format_args!("Wrote {key}"), json!({"Key": key}))),
            (_, true, _) => Err(Error::Refused(format!("{key:?} is held by another session, or is in its lock delay"))),
            (_, _, true) => Err(Error::Refused(format!("{key:?} is not held by that session"))),
            _ => Err(self.condition.failure(key)),
        }
    }
}

#[derive(clap::Args)]
pub(crate) struct Delete {
    /// The key, or with --recurse the prefix
    #[arg(required_unless_present = "recurse")]
    key: Option<String>,
    /// Delete each key that has the prefix; without a prefix, every key
    #[arg(long, conflicts_with = "cas")]
    recurse: bool,
    #[command(flatten)]
    condition: Condition,
}

impl Run for Delete {
    async fn run(self, client: &Client) -> Result<Report> {
        let key = without_root(self.key.as_deref().unwrap_or_default());
        let request = client.delete("kv").name(key).switch("recurse", self.recurse);
        match (request.params("cas", self.condition.modify_index).send().await?.json()?, self.recurse) {
            (false, _) => Err(self.condition.failure(key)),
            (true, false) => Ok(Report::line(format_args!("Deleted {key}"), json!({"Key": key}))),
            (true, true) => {
                Ok(Report::line(format_args!("Deleted the keys that start with {key:?}"), json!({"Prefix": key})))
            }
        }
    }
}
