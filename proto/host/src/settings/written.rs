//! What a set of config files says, in a form that shows which keys a later set has changed.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hash, Hasher},
};

use legation_hcl::{Fault, Kind, Value};

/// A digest of each key's values, which may be secrets.
#[derive(Clone, Debug, Default)]
pub struct Written {
    keys: BTreeMap<String, Key>,
    /// The folded paths that got a warning, most often because they have no effect.
    warned: Vec<String>,
}

#[derive(Clone, Debug)]
struct Key {
    spelling: String,
    digest: DefaultHasher,
}

impl Written {
    pub(super) fn of(files: &[Value], warnings: &[Fault]) -> Self {
        let mut written =
            Self { warned: warnings.iter().map(|warning| fold(&warning.path)).collect(), ..Self::default() };
        files.iter().for_each(|file| written.add("", file));
        written
    }

    /// Whether every key is one of `paths`, or is in a block that is.
    pub(super) fn is_within(&self, paths: &[&str]) -> bool {
        self.keys.keys().all(|key| paths.iter().any(|path| is_at(key, &fold(path))))
    }

    /// The keys that were added, changed or removed since `earlier`, but for those within `except` or with a warning.
    pub(super) fn changed_since<'a>(&'a self, earlier: &'a Self, except: &[&str]) -> Vec<&'a str> {
        let except = Vec::from_iter(except.iter().map(|path| fold(path)));
        let is_excepted = |key| except.iter().chain(&self.warned).chain(&earlier.warned).any(|path| is_at(key, path));
        let digest = |of: &Self, key: &str| of.keys.get(key).map(|key| key.digest.finish());
        let all = BTreeSet::from_iter(self.keys.keys().chain(earlier.keys.keys()).map(String::as_str));
        let changed = all.into_iter().filter(|&key| digest(self, key) != digest(earlier, key) && !is_excepted(key));
        changed.filter_map(|key| Some(self.keys.get(key).or(earlier.keys.get(key))?.spelling.as_str())).collect()
    }

    fn add(&mut self, path: &str, value: &Value) {
        let text = match &value.kind {
            Kind::Null => return,
            Kind::List(items) => return items.iter().for_each(|item| self.add(path, item)),
            Kind::Object(entries) => {
                let separator = if path.is_empty() { "" } else { "." };
                return entries
                    .iter()
                    .for_each(|entry| self.add(&format!("{path}{separator}{}", entry.key), &entry.value));
            }
            Kind::Bool(flag) => flag.to_string(),
            Kind::Integer(number) => number.to_string(),
            Kind::Float(number) => number.to_string(),
            Kind::String(text) => text.clone(),
        };
        let new = || Key { spelling: path.escape_debug().to_string(), digest: DefaultHasher::new() };
        text.hash(&mut self.keys.entry(fold(path)).or_insert_with(new).digest);
    }
}

/// Keys match in any letter case, with or without underscores.
fn fold(path: &str) -> String {
    path.replace('_', "").to_ascii_lowercase()
}

fn is_at(key: &str, path: &str) -> bool {
    key.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}
