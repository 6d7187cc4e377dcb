//! `/v1/kv`.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderValue, StatusCode, header::CONTENT_SECURITY_POLICY};
use legation_proto::{KvEntry, KvVerb, Op, Query, limits::VALUE_BYTES, query::Kind};
use legation_uplink::Answer;
use serde::Serialize;

use crate::{
    http::{
        error::{Error, Result},
        reply::Reply,
        request::Request,
        selection::typed,
    },
    json::{Indexes, Place, is_zero},
};

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Pair<'a> {
    lock_index: u64,
    key: &'a str,
    flags: u64,
    value: Option<String>,
    #[serde(skip_serializing_if = "is_zero")]
    session: &'a str,
    #[serde(flatten)]
    place: Place<'a>,
    #[serde(flatten)]
    indexes: Indexes,
}

impl<'a> Pair<'a> {
    pub(super) fn new(entry: &'a KvEntry) -> Self {
        Self {
            lock_index: entry.lock_index,
            key: &entry.key,
            flags: entry.flags,
            value: (!entry.value.is_empty()).then(|| BASE64_STANDARD.encode(&entry.value)),
            session: &entry.session,
            place: Place::of(&entry.tenancy),
            indexes: Indexes { create_index: entry.create_index, modify_index: entry.modify_index },
        }
    }
}

pub(in crate::http) async fn get(request: Request) -> Result<Reply> {
    let Request { name, params, .. } = &request;
    let query = |kind: fn(String) -> Kind| Query::new(kind(name.clone()));
    if params.has("keys") {
        // Clients add this, though a list of keys always recurses.
        params.overlook("recurse");
        let separator = params.text("separator");
        let render = |answer: &Answer| {
            let keys = answer.rows().map(|entry: &KvEntry| entry.key.as_str());
            let keys = cut_at_separator(keys, name, separator);
            if keys.is_empty() && !name.is_empty() { missing() } else { Reply::json(&keys) }
        };
        request.read(query(Kind::KvKeys), render).await
    } else if params.has("recurse") {
        request.read(query(Kind::KvTree), pairs).await
    } else {
        require_key(&request)?;
        request.read(query(Kind::KvKey), if params.has("raw") { raw_value } else { pairs }).await
    }
}

pub(in crate::http) async fn put(mut request: Request) -> Result<Reply> {
    let params = &request.params;
    params.at_most_one(&["cas", "acquire", "release"])?;
    let cas = params.number("cas")?;
    let (verb, session) = match (cas, params.get("acquire"), params.get("release")) {
        (Some(_), _, _) => (KvVerb::Cas, ""),
        (_, Some(session), _) => (KvVerb::Lock, session),
        (_, _, Some(session)) => (KvVerb::Unlock, session),
        _ => (KvVerb::Set, ""),
    };
    let entry = KvEntry {
        key: request.name.clone(),
        flags: params.number("flags")?.unwrap_or_default(),
        session: session.to_owned(),
        modify_index: cas.unwrap_or_default(),
        value: request.body.bytes("the value", VALUE_BYTES).await?,
        ..KvEntry::default()
    };
    request.attempt(Op::kv(verb, entry)).await
}

pub(in crate::http) async fn delete(request: Request) -> Result<Reply> {
    request.params.at_most_one(&["cas", "recurse"])?;
    let cas = request.params.number("cas")?;
    let verb = if request.params.has("recurse") {
        KvVerb::DeleteTree
    } else {
        require_key(&request)?;
        if cas.is_some() { KvVerb::DeleteCas } else { KvVerb::Delete }
    };
    let entry = KvEntry { key: request.name.clone(), modify_index: cas.unwrap_or_default(), ..KvEntry::default() };
    request.attempt(Op::kv(verb, entry)).await
}

fn require_key(request: &Request) -> Result<()> {
    if request.name.is_empty() {
        Err(Error::invalid("the path names no key: add ?recurse for every key"))
    } else {
        Ok(())
    }
}

fn pairs(answer: &Answer) -> Reply {
    if answer.is_empty() { missing() } else { Reply::list(typed(answer), Pair::new) }
}

fn raw_value(answer: &Answer) -> Reply {
    answer.first().map_or_else(missing, |entry: &KvEntry| {
        Reply::text(entry.value.clone()).header(CONTENT_SECURITY_POLICY, HeaderValue::from_static("sandbox"))
    })
}

fn missing() -> Reply {
    Reply::empty().status(StatusCode::NOT_FOUND)
}

/// Ordered keys with a prefix, each ending at the first separator after the prefix, as a folder's listing would.
fn cut_at_separator<'a>(keys: impl Iterator<Item = &'a str>, prefix: &str, separator: Option<&str>) -> Vec<&'a str> {
    let end = |key: &str| {
        let (separator, rest) = (separator?, key.strip_prefix(prefix)?);
        Some(prefix.len() + rest.find(separator)? + separator.len())
    };
    let mut keys: Vec<_> = keys.map(|key| end(key).map_or(key, |end| &key[..end])).collect();
    keys.dedup();
    keys
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json;

    #[test]
    fn a_separator_folds_the_keys_below_it() {
        let keys = ["é/", "é/a", "é/a/1", "é/a/2", "é/b--c", "é/b--d"];
        let cut = |separator| cut_at_separator(keys.into_iter(), "é/", separator);
        assert_eq!(cut(None), keys);
        assert_eq!(cut(Some("/")), ["é/", "é/a", "é/a/", "é/b--c", "é/b--d"]);
        assert_eq!(cut(Some("--")), ["é/", "é/a", "é/a/1", "é/a/2", "é/b--"]);
    }

    #[test]
    fn an_empty_value_is_null_and_a_free_key_has_no_session() {
        let entry =
            KvEntry { key: "k".into(), flags: u64::MAX, create_index: 2, modify_index: 3, ..KvEntry::default() };
        assert_eq!(
            json::render(&Pair::new(&entry)),
            r#"{"LockIndex":0,"Key":"k","Flags":18446744073709551615,"Value":null,"CreateIndex":2,"ModifyIndex":3}"#
        );
    }
}
