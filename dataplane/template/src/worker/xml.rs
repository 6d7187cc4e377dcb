//! Any value as XML.

use std::fmt::Write;

use minijinja::{Error, Value, value::ValueKind};

use super::fault::fault;

const DEEPEST: usize = 128;

/// A key is an element, or an `entry` with a `key` if no element can have its name. A list's elements are `item`s.
pub(super) fn write(root: &str, value: &Value) -> Result<String, Error> {
    let mut xml = String::new();
    element(&mut xml, root, value, 0)?;
    Ok(xml)
}

fn element(xml: &mut String, key: &str, value: &Value, depth: usize) -> Result<(), Error> {
    if depth > DEEPEST {
        return Err(fault(format!("the value is nested deeper than the limit of {DEEPEST}")));
    }
    let (indent, name) = ("  ".repeat(depth), if is_name(key) { key } else { "entry" });
    write!(xml, "{indent}<{name}")?;
    if !is_name(key) {
        write!(xml, " key=\"{}\"", escaped(key))?;
    }
    match value.kind() {
        ValueKind::None | ValueKind::Undefined => xml.push_str("/>\n"),
        ValueKind::Map | ValueKind::Seq | ValueKind::Iterable if !value.is_true() => xml.push_str("/>\n"),
        ValueKind::Map | ValueKind::Seq | ValueKind::Iterable => {
            xml.push_str(">\n");
            for (key, inner) in value.as_object().and_then(|object| object.try_iter_pairs()).into_iter().flatten() {
                let key = if value.kind() == ValueKind::Map { key.to_string() } else { "item".into() };
                element(xml, &key, &inner, depth + 1)?;
            }
            writeln!(xml, "{indent}</{name}>")?;
        }
        ValueKind::Bool => writeln!(xml, ">{}</{name}>", value.is_true())?,
        _ => writeln!(xml, ">{}</{name}>", escaped(&value.to_string()))?,
    }
    Ok(())
}

fn is_name(key: &str) -> bool {
    key.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
}

fn escaped(text: &str) -> String {
    let mut xml = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '&' | '<' | '>' | '"' | '\t' | '\n' | '\r' => xml += &format!("&#{};", u32::from(character)),
            // XML has no way to write these.
            '\0'..' ' | '\u{fffe}' | '\u{ffff}' => xml.push(char::REPLACEMENT_CHARACTER),
            _ => xml.push(character),
        }
    }
    xml
}
