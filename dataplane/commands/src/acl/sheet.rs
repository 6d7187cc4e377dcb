//! An item as text, in the layout that scripts for Consul pick apart.

use std::fmt::Display;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};

use crate::text;

const INDENT: &str = "   ";

#[derive(Clone, Copy, Default, clap::Args)]
pub(crate) struct Detail {
    /// Show the hash and the indexes too
    #[arg(long)]
    pub(super) meta: bool,
}

/// Labelled values and lists, from the keys of one item.
pub(super) struct Sheet<'a> {
    item: &'a Item,
    /// Where values start.
    width: usize,
    indent: &'static str,
    text: String,
}

impl<'a> Sheet<'a> {
    pub(super) fn new(item: &'a Item, width: usize) -> Self {
        Self { item, width, indent: "", text: String::new() }
    }

    /// Starts with a key's value, and indents the rest under that.
    pub(super) fn titled(self, key: &str) -> Self {
        let title = text_of(self.item, key);
        Self { indent: INDENT, ..self.line(format_args!("{title}:")) }
    }

    /// Keys that are their own labels.
    pub(super) fn keys(self, keys: &[&str]) -> Self {
        keys.iter().fold(self, |sheet, key| sheet.labelled(key, key))
    }

    /// The same, but for those that are absent.
    pub(super) fn keys_if_set(self, keys: &[&str]) -> Self {
        keys.iter().fold(self, |sheet, key| sheet.labelled_if_set(key, key))
    }

    /// Its partition and namespace, unless both are the default ones.
    pub(super) fn home(self) -> Self {
        self.keys_if_set(&["Partition", "Namespace"])
    }

    pub(super) fn labelled_if_set(self, label: &str, key: &str) -> Self {
        if text_of(self.item, key).is_empty() { self } else { self.labelled(label, key) }
    }

    fn labelled(self, label: &str, key: &str) -> Self {
        let value = text_of(self.item, key);
        self.value(label, value)
    }

    /// A time, as Go prints one.
    pub(super) fn time_if_set(self, label: &str, key: &str) -> Self {
        let time = text_of(self.item, key).replace('T', " ").replace('Z', " +0000 UTC");
        if time.is_empty() { self } else { self.value(label, time) }
    }

    pub(super) fn value(self, label: &str, value: impl Display) -> Self {
        let (label, width) = (format!("{label}: "), self.width);
        self.line(format_args!("{label:width$}{value}"))
    }

    pub(super) fn meta(mut self, detail: Detail) -> Self {
        if !detail.meta {
            return self;
        }
        if let Some(hash) = self.item.get("Hash").and_then(|hash| BASE64_STANDARD.decode(hash.as_str()?).ok()) {
            self = self.value("Hash", hex::encode(hash));
        }
        self.labelled("Create Index", "CreateIndex").labelled("Modify Index", "ModifyIndex")
    }

    /// A heading over the lines of each object in a list, unless there are none.
    pub(super) fn list(self, heading: &str, key: &str, describe: impl Fn(&Item) -> Vec<String>) -> Self {
        let lines = Vec::from_iter(objects(self.item, key).flat_map(describe));
        let sheet = if lines.is_empty() { self } else { self.line(format_args!("{heading}:")) };
        lines.iter().fold(sheet, |sheet, line| sheet.line(format_args!("{INDENT}{line}")))
    }

    /// A heading over text that keeps its own lines.
    pub(super) fn block(self, heading: &str, block: &str) -> Self {
        let mut sheet = self.line(format_args!("{heading}:"));
        sheet.text.extend(block.lines().map(|line| text::escape_block(line) + "\n"));
        sheet
    }

    fn line(mut self, line: impl Display) -> Self {
        self.text.push_str(&text::lines([format_args!("{}{line}", self.indent)]));
        self
    }

    pub(super) fn into_text(self) -> String {
        self.text
    }

    /// Sheets that have no titles are set apart by blank lines.
    pub(super) fn join(sheets: Vec<Self>) -> String {
        let gap = if sheets.iter().any(|sheet| sheet.indent.is_empty()) { "\n" } else { "" };
        Vec::from_iter(sheets.into_iter().map(Self::into_text)).join(gap)
    }
}

/// A key's value as text, which is empty if it is absent.
pub(super) fn text_of(item: &Item, key: &str) -> String {
    fn plain(value: &Value) -> String {
        match value {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            Value::Array(values) => Vec::from_iter(values.iter().map(plain)).join(", "),
            Value::Object(map) => text::pairs(map.iter().map(|(key, value)| (key, plain(value))), ", "),
            value => value.to_string(),
        }
    }
    item.get(key).map(plain).unwrap_or_default()
}

/// The objects in the list at a key.
pub(super) fn objects<'a>(item: &'a Item, key: &str) -> impl Iterator<Item = &'a Item> + use<'a> {
    item.get(key).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_object)
}

/// A policy, role, token, auth method or binding rule, as the API has it.
pub(super) type Item = Map<String, Value>;

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::acl::{policy::POLICY, token::TOKEN};

    #[test]
    fn a_token_is_laid_out_as_scripts_expect() {
        let token = json!({
            "AccessorID": "a", "SecretID": "s", "Description": "two\nlines", "Local": false, "Hash": "AP8=",
            "CreateTime": "2030-01-31T12:00:00.5Z", "CreateIndex": 3, "ModifyIndex": 4,
            "Policies": [{"ID": "p", "Name": "team"}],
            "ServiceIdentities": [{"ServiceName": "web"}, {"ServiceName": "db", "Datacenters": ["dc1", "dc2"]}],
            "TemplatedPolicies": [{"TemplateName": "builtin/node", "TemplateVariables": {"name": "n1"}}],
        });
        let expected = "\
AccessorID:       a
SecretID:         s
Description:      two\\nlines
Local:            false
Create Time:      2030-01-31 12:00:00.5 +0000 UTC
Hash:             00ff
Create Index:     3
Modify Index:     4
Policies:
   p - team
Service Identities:
   web (Datacenters: all)
   db (Datacenters: dc1, dc2)
Templated Policies:
   builtin/node
      Name: n1
      Datacenters: all
";
        assert_eq!((TOKEN.sheet)(token.as_object().unwrap(), Detail { meta: true }).into_text(), expected);
    }

    #[test]
    fn a_listed_policy_is_under_its_name() {
        let policy = json!({"ID": "p", "Name": "team", "Description": "ours", "Datacenters": ["dc1"]});
        let entry = || (POLICY.entry)(policy.as_object().unwrap(), Detail::default());
        let expected = "team:\n   ID:           p\n   Description:  ours\n   Datacenters:  dc1\n";
        assert_eq!(Sheet::join(vec![entry(), entry()]), expected.repeat(2));
    }
}
