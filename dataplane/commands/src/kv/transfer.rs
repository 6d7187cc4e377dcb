//! `kv export` and `kv import`, in the format of Consul's.

use base64::prelude::{BASE64_STANDARD, Engine};
use legation_hcl::{Input, decode_with, parse_export};
use legation_proto::{KvEntry, Validate};
use serde::Serialize;
use serde_json::json;

use super::{Entry, without_root};
use crate::{
    Client, Error, Report, Result, Run,
    data::{Data, decode_base64},
    text,
};

const IMPORT_BYTES: usize = 1 << 30;
const BATCH_KEYS: usize = 64;
/// The JSON of one transaction, unless a single key needs more.
const BATCH_BYTES: usize = 480 * 1024;

#[derive(Debug, PartialEq, Serialize)]
pub(crate) struct Exported {
    key: String,
    flags: u64,
    /// In base64.
    value: String,
}

impl From<Entry> for Exported {
    fn from(Entry { key, flags, value, .. }: Entry) -> Self {
        Self { key, flags, value: BASE64_STANDARD.encode(value) }
    }
}

#[derive(clap::Args)]
pub(crate) struct Export {
    /// What the keys start with [default: every key]
    prefix: Option<String>,
}

impl Run for Export {
    async fn run(self, client: &Client) -> Result<Report> {
        let prefix = without_root(self.prefix.as_deref().unwrap_or_default());
        let entries: Vec<Entry> = client.get("kv").name(prefix).switch("recurse", true).send().await?.all()?;
        Ok(Report::document(&Vec::from_iter(entries.into_iter().map(Exported::from)), "\t"))
    }
}

#[derive(clap::Args)]
pub(crate) struct Import {
    /// The JSON itself, @FILE, or - for standard input
    data: Data,
    /// A folder to put the keys in
    #[arg(long, value_name = "FOLDER")]
    prefix: Option<String>,
}

impl Run for Import {
    async fn run(self, client: &Client) -> Result<Report> {
        if matches!(&self.data, Data::Given(word) if word.to_ascii_lowercase().ends_with(b".json")) {
            return Err(Error::Invalid("to import a file, put @ before its name".into()));
        }
        let folder = self.prefix.as_deref().unwrap_or_default();
        let entries = read(&self.data.to_string(), &self.data.read(IMPORT_BYTES)?, folder)?;
        write(client, &entries).await.map_err(|(done, error)| error.after(done, entries.len(), "keys"))?;
        let keys = || entries.iter().map(|entry| entry.key.as_str());
        Ok(Report::new(text::lines(keys().map(|key| format!("Imported {key}"))), keys().collect()))
    }
}

/// Writes entries in batches. A failure comes with how many were written before it.
pub(crate) async fn write(client: &Client, entries: &[Exported]) -> Result<(), (usize, Error)> {
    let mut done = 0;
    while done < entries.len() {
        let (count, transaction) = next_batch(&entries[done..]);
        client.put("txn").body(transaction).send().await.map_err(|error| (done, error))?;
        done += count;
    }
    Ok(())
}

/// Every entry, or else every fault.
fn read(source: &str, json: &[u8], folder: &str) -> Result<Vec<Exported>> {
    let folder = match folder.trim_matches('/') {
        "" => String::new(),
        folder => format!("{folder}/"),
    };
    Ok(decode_with(&parse_export(source, json)?, |input| input.list(|input| entry(input, &folder)))?.value)
}

fn entry(input: &Input, folder: &str) -> Option<Exported> {
    let base64 = |input: &Input| decode_base64(input.text()?.as_bytes()).or_else(|| input.fail("this is not base64"));
    let entry = input.fields(|fields| {
        // What `/v1/kv?recurse` answers is an export too.
        fields.ignore(["create_index", "modify_index", "lock_index", "session"]);
        // The command says where the keys go, so that they can be copied from one namespace to another.
        fields.ignore(["namespace", "partition"]);
        KvEntry {
            key: format!("{folder}{}", fields.required::<String>("key")),
            flags: fields.or_default("flags"),
            value: fields.with("value", base64).unwrap_or_default().into(),
            ..KvEntry::default()
        }
    })?;
    entry.problems().iter().for_each(|problem| input.fault(problem));
    Some(Exported { value: BASE64_STANDARD.encode(&entry.value), key: entry.key, flags: entry.flags })
}

/// A transaction that writes the first few entries, and how many those are.
fn next_batch(entries: &[Exported]) -> (usize, String) {
    let (mut operations, mut bytes) = (Vec::new(), 0);
    for Exported { key, flags, value } in entries.iter().take(BATCH_KEYS) {
        let operation = json!({"KV": {"Verb": "set", "Key": key, "Flags": flags, "Value": value}}).to_string();
        bytes += operation.len();
        if bytes > BATCH_BYTES && !operations.is_empty() {
            break;
        }
        operations.push(operation);
    }
    (operations.len(), format!("[{}]", operations.join(",")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn exported(key: &str, flags: u64, value: &str) -> Exported {
        Exported { key: key.into(), flags, value: value.into() }
    }

    #[test]
    fn an_export_is_read_as_editors_and_the_api_write_it() {
        let json = "\u{feff}[\r\n{\"key\": \"é\", \"flags\": 18446744073709551615, \"value\": \"eA==\"},\r\n\
                    {\"Key\": \"b/\", \"Value\": null, \"ModifyIndex\": 7}]\r\n";
        let entries = read("f", json.as_bytes(), "/copy/").unwrap();
        assert_eq!(entries, [exported("copy/é", u64::MAX, "eA=="), exported("copy/b/", 0, "")]);
    }

    #[test]
    fn every_fault_of_an_export_is_listed_by_line() {
        let large = "A".repeat(700_000);
        let json = format!(
            "[{{\"key\": \"a\", \"value\": \"?\"}},\n{{\"key\": \"b\", \"vaule\": \"\"}},\n{{\"key\": \"c\", \"value\": \"{large}\"}}]"
        );
        let Err(Error::Faults(faults)) = read("f", json.as_bytes(), "") else { panic!("it was read") };
        assert_eq!(
            faults.to_string().lines().collect::<Vec<_>>(),
            [
                "f:1: [0].value: this is not base64",
                "f:2: [1].vaule: unknown key; did you mean `value`?",
                "f:3: [2]: the value is over 524288 bytes"
            ]
        );
    }

    #[test]
    fn a_batch_is_bounded_in_keys_and_in_bytes_but_never_empty() {
        let batch =
            |count, bytes| next_batch(&Vec::from_iter((0..count).map(|_| exported("k", 0, &"A".repeat(bytes))))).0;
        assert_eq!([batch(100, 4), batch(3, 200_000), batch(2, 690_000)], [BATCH_KEYS, 2, 1]);
    }
}
