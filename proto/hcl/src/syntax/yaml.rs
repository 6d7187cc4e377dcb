//! Reads YAML into the tree that HCL and JSON share.

use std::{
    collections::{HashMap, HashSet},
    fmt::Display,
};

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput, Tag};

use crate::{Entry, Fault, Kind, MAX_BYTES, MAX_DEPTH, MAX_VALUES, Position, Value};

/// The key that brings in the entries of other mappings.
const MERGE: &str = "<<";

/// Parses each document of a YAML text.
pub fn parse_yaml(source: &str, text: &str) -> Result<Vec<Value>, Fault> {
    let (parser, position) = (Parser::new_from_str(text), Position::whole(source));
    let mut reader = Reader { parser, position, anchors: HashMap::new(), values: 0, bytes: 0 };
    let mut documents = Vec::new();
    loop {
        match reader.next()? {
            Event::StreamEnd => return Ok(documents),
            Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd => {}
            first => documents.push(reader.value(first, 0)?),
        }
    }
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    /// Of the last event.
    position: Position,
    anchors: HashMap<usize, Value>,
    /// What has been made so far, copies included: a few lines of aliases can ask for any amount.
    values: usize,
    bytes: usize,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<Event<'a>, Fault> {
        let (line, event) = match self.parser.next() {
            Some(Ok((event, span))) => (span.start.line(), Ok(event)),
            Some(Err(error)) => (error.marker().line(), Err(format!("this is not YAML: {}", error.info()))),
            None => return Ok(Event::StreamEnd),
        };
        self.position.line = line as u32;
        event.map_err(|message| self.fault(message))
    }

    fn value(&mut self, first: Event<'a>, depth: usize) -> Result<Value, Fault> {
        let position = self.position.clone();
        self.count(depth, 0)?;
        let (kind, anchor) = match first {
            Event::Scalar(text, style, anchor, tag) => (self.scalar(&text, style, tag.as_deref())?, anchor),
            Event::SequenceStart(anchor, _) => (Kind::List(self.items(depth + 1)?), anchor),
            Event::MappingStart(anchor, _) => (Kind::Object(self.entries(depth + 1)?), anchor),
            Event::Alias(anchor) => {
                let copy = self.anchors.get(&anchor).cloned();
                let copy = copy.ok_or_else(|| self.fault("an alias cannot be inside its own anchor"))?;
                return self.count_copy(&copy, depth).map(|()| copy);
            }
            _ => return Err(self.fault("expected a value")),
        };
        let value = Value { kind, position };
        if anchor != 0 {
            self.count_copy(&value, depth)?;
            self.anchors.insert(anchor, value.clone());
        }
        Ok(value)
    }

    /// A bare word becomes a number or a flag only if it would be spelt the same again, so `010` and `no` stay text.
    fn scalar(&self, text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Kind, Fault> {
        if tag.is_some_and(|tag| !tag.is_yaml_core_schema()) {
            return Err(self.fault("tags are not supported: put text that starts with `!` in quotes"));
        }
        if style != ScalarStyle::Plain || tag.is_some_and(|tag| tag.suffix == "str") {
            return Ok(Kind::String(text.into()));
        }
        if ["", "~", "null", "Null", "NULL"].contains(&text) {
            return Ok(Kind::Null);
        }
        let integer = text.parse().ok().filter(|number: &i128| number.to_string() == text).map(Kind::Integer);
        let float = || text.parse().ok().filter(|number: &f64| number.is_finite() && number.to_string() == text);
        let typed = integer.or_else(|| float().map(Kind::Float)).or_else(|| text.parse().ok().map(Kind::Bool));
        Ok(typed.unwrap_or_else(|| Kind::String(text.into())))
    }

    fn items(&mut self, depth: usize) -> Result<Vec<Value>, Fault> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd => return Ok(items),
                first => items.push(self.value(first, depth)?),
            }
        }
    }

    fn entries(&mut self, depth: usize) -> Result<Vec<Entry>, Fault> {
        let (mut entries, mut merged) = (Vec::new(), Vec::new());
        loop {
            let (key, style) = match self.next()? {
                Event::MappingEnd => return merge(entries, merged),
                Event::Scalar(key, style, ..) => (key.into_owned(), style),
                _ => return Err(self.fault("a key must be text")),
            };
            let position = self.position.clone();
            let first = self.next()?;
            let value = Value { position, ..self.value(first, depth)? };
            match value.kind {
                _ if key != MERGE || style != ScalarStyle::Plain => entries.push(Entry { key, value }),
                Kind::List(mappings) => merged.extend(mappings),
                _ => merged.push(value),
            }
        }
    }

    fn count_copy(&mut self, value: &Value, depth: usize) -> Result<(), Fault> {
        match &value.kind {
            Kind::String(text) => return self.count(depth, text.len()),
            Kind::List(items) => items.iter().try_for_each(|item| self.count_copy(item, depth + 1))?,
            Kind::Object(entries) => {
                for entry in entries {
                    self.bytes += entry.key.len();
                    self.count_copy(&entry.value, depth + 1)?;
                }
            }
            _ => {}
        }
        self.count(depth, 0)
    }

    fn count(&mut self, depth: usize, bytes: usize) -> Result<(), Fault> {
        (self.values, self.bytes) = (self.values + 1, self.bytes + bytes);
        if depth > MAX_DEPTH {
            Err(self.fault(format!("nested deeper than the limit of {MAX_DEPTH}")))
        } else if self.values > MAX_VALUES {
            Err(self.fault(format!("more values than the limit of {MAX_VALUES}")))
        } else if self.bytes > MAX_BYTES {
            Err(self.fault(format!("aliases copy more than the limit of {} MiB", MAX_BYTES >> 20)))
        } else {
            Ok(())
        }
    }

    fn fault(&self, message: impl Display) -> Fault {
        Fault::new(self.position.clone(), message)
    }
}

/// Adds the entries of other mappings. A mapping's own key wins, and then the first that is merged.
fn merge(mut entries: Vec<Entry>, mappings: Vec<Value>) -> Result<Vec<Entry>, Fault> {
    let mut keys: HashSet<_> = entries.iter().map(|entry| entry.key.clone()).collect();
    for mapping in mappings {
        let Kind::Object(more) = mapping.kind else {
            return Err(Fault::new(mapping.position, format!("`{MERGE}` takes a mapping, or a list of them")));
        };
        entries.extend(more.into_iter().filter(|entry| keys.insert(entry.key.clone())));
    }
    Ok(entries)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;

    fn read(text: &str) -> Result<Json, String> {
        let documents = parse_yaml("f", text).map_err(|fault| fault.to_string())?;
        Ok(documents.iter().map(|document| crate::decode::<Json>(document).unwrap().value).collect())
    }

    #[test]
    fn text_stays_text() {
        let expected = json!([["no", "010", "1.10", "0x1F", "inf", "8", "9", "1e3", 80, -1.5, true]]);
        assert_eq!(read("[no, 010, 1.10, 0x1F, inf, '8', !!str 9, 1e3, 80, -1.5, true, ~]"), Ok(expected));
    }

    #[test]
    fn aliases_and_merges_are_followed_in_each_document() {
        let expected = json!([{"a": {"x": 1, "y": 1}, "b": {"x": 2, "y": 1}}, {"c": "d\n"}]);
        assert_eq!(read("a: &a {x: 1, y: 1}\nb:\n  <<: *a\n  x: 2\n---\nc: |\n  d\n"), Ok(expected));
    }

    #[test]
    fn a_fault_names_its_line() {
        let doubling: String = (0..30).map(|n| format!(", &a{} [*a{n}, *a{n}]", n + 1)).collect();
        for (text, fault) in [
            ("a: 1\nb: c: d", "f:2: this is not YAML"),
            ("a:\n  - !canary", "f:2: tags are not supported"),
            ("a: &a\n  b: *a", "f:2: an alias cannot be inside"),
            ("\n[a]: b", "f:2: a key must be text"),
            ("a:\n  <<: 1", "f:2: `<<` takes a mapping"),
            (&"- ".repeat(9000), "f:1: nested deeper"),
            (&format!("[&a0 x{doubling}]"), "f:1: more values"),
            (&format!("[&a0 {}{doubling}]", "x".repeat(9000)), "f:1: aliases copy more"),
        ] {
            let found = read(text).unwrap_err();
            assert!(found.starts_with(fault), "{found}");
        }
    }
}
