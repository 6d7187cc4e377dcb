//! The resources in files of HCL, JSON or YAML.

use std::path::{Path, PathBuf};

use legation_hcl::{Entry, Fault, Faults, Kind, MAX_BYTES, Position, Value, decode_with, parse_documents, to_text};
use legation_resource_api::{Decoder, Resource};
use regex_lite::Regex;

use crate::{Error, Result, data::Data};

/// How a line of YAML starts, and one of HCL or JSON never does: with a marker, a list's dash, or a key and a colon.
const YAML_START: &str = r#"^(---|%|- |-$|["']?[\w.-]+["']?\s*:)"#;

/// Every resource of the files, in order, once all are known to be sound. The file `-` is standard input.
pub(super) fn resources_in(files: &[PathBuf], needs_data: bool) -> Result<Vec<Resource>> {
    let (mut resources, mut faults) = (Vec::new(), Faults::default());
    for path in files {
        let file = if path == Path::new("-") { Data::StandardInput } else { Data::File(path.clone()) };
        match read(&file.to_string(), &file.read(MAX_BYTES)?, needs_data) {
            Ok(found) => resources.extend(found),
            Err(found) => faults.append(found),
        }
    }
    faults.or(resources).map_err(Error::from)
}

fn read(source: &str, bytes: &[u8], needs_data: bool) -> Result<Vec<Resource>, Faults> {
    let text = to_text(source, bytes)?;
    let (decoder, documents) = if is_yaml(source, &text) {
        (Decoder::Untyped, legation_hcl::parse_yaml(source, &text)?)
    } else {
        (Decoder::Typed, parse_documents(source, &text, "gvk")?)
    };
    let (mut resources, mut faults) = (Vec::new(), Faults::default());
    for document in documents {
        for value in split(document)? {
            match decode_with(&value, |input| decoder.document(input)).map(|decoded| decoded.value) {
                Ok(resource) if needs_data && resource.data.is_none() => {
                    faults.push(Fault::new(value.position, "`data` is required"));
                }
                Ok(resource) => resources.push(resource),
                Err(found) => faults.append(found),
            }
        }
    }
    if resources.is_empty() && faults.is_empty() {
        faults.push(Fault::new(Position::whole(source), "there is no resource in it"));
    }
    faults.or(resources)
}

/// By the name if it says, and otherwise by the first line that is not a comment.
fn is_yaml(source: &str, text: &str) -> bool {
    match source.to_ascii_lowercase().rsplit('.').next() {
        Some("yaml" | "yml") => true,
        Some("hcl" | "json") => false,
        _ => {
            let first = text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
            first.zip(Regex::new(YAML_START).ok()).is_some_and(|(line, start)| start.is_match(line))
        }
    }
}

/// A document's resources: the items of a list, what `resource list` prints, or blocks that each start with `ID`.
fn split(Value { kind, position }: Value) -> Result<Vec<Value>, Fault> {
    let is_id = |entry: &Entry| entry.key.eq_ignore_ascii_case("id");
    match kind {
        Kind::Null => Ok(Vec::new()),
        Kind::List(items) => Ok(items),
        Kind::Object(entries) => match &entries[..] {
            [] => Ok(Vec::new()),
            [Entry { key, value: Value { kind: Kind::List(items), .. } }] if key == "resources" => Ok(items.clone()),
            _ if entries.iter().filter(|entry| is_id(entry)).count() < 2 => {
                Ok(vec![Value { kind: Kind::Object(entries), position }])
            }
            [first, ..] if !is_id(first) => {
                Err(Fault::new(first.value.position.clone(), "of several resources, each must start with its `ID`"))
            }
            _ => {
                let block =
                    |own: &[Entry]| Value { position: own[0].value.position.clone(), kind: Kind::Object(own.into()) };
                Ok(entries.chunk_by(|_, next| !is_id(next)).map(block).collect())
            }
        },
        kind => Ok(vec![Value { kind, position }]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(text: &str) -> Result<Vec<String>, String> {
        let text = text.replace("TYPE", r#""mesh.v1.ServiceIntentions""#);
        let resources = read("f", text.as_bytes(), true).map_err(|faults| faults.to_string())?;
        Ok(resources.into_iter().map(|resource| resource.id.unwrap().name).collect())
    }

    #[test]
    fn each_format_is_told_by_its_content_and_holds_several_resources() {
        let [a, b] = ["a", "b"].map(|name| format!(r#"{{"id": {{"type": TYPE, "name": "{name}"}}, "data": {{}}}}"#));
        for text in [
            "# why: because\nID { Type = gvk(TYPE) Name = \"a\" } Data {}\nID { Type = TYPE Name = \"b\" } Data {}",
            "# why\nid: {type: TYPE, name: a}\ndata: {}\n---\n---\nid: {type: TYPE, name: b}\ndata: {}\n---\n",
            &format!("- {a}\n- {b}"),
            &format!("// why\n{a}\n{b}"),
            &format!("[{a}, {b}]"),
            &format!(r#"{{"resources": [{a}, {b}]}}"#),
        ] {
            assert_eq!(names(text), Ok(vec!["a".into(), "b".into()]), "{text}");
        }
    }

    #[test]
    fn what_is_missing_or_ambiguous_is_a_fault() {
        for (text, fault) in [
            ("# nothing", "f: there is no resource in it"),
            ("Data {}", "f:1: `id` is required"),
            ("\nid: {type: TYPE, name: a}", "f:2: `data` is required"),
            ("Data {} ID {}\nData {} ID {}", "f:1: of several resources, each must start with its `ID`"),
        ] {
            assert_eq!(names(text), Err(fault.into()));
        }
    }
}
