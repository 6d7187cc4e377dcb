//! The filters that Jinja lacks.

use std::{collections::HashMap, net::IpAddr, sync::Arc};

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
    prelude::BASE64_STANDARD,
};
use legation_hcl::Kind;
use minijinja::{AutoEscape, Environment, Error, State, Value, value::Kwargs};
use regex_lite::Regex;

use super::{
    document,
    fault::fault,
    helpers::text_or_bytes,
    pending::{Pending, text_of},
    xml,
};

const LENIENT_BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);
const PATTERN_FUEL: u64 = 1000;
const SEARCH_STEPS_PER_FUEL: u64 = 16;
const PATTERNS_KEPT: usize = 256;
/// Walking a value is slower than copying its bytes, which is all that the engine charges for.
const SERIALISED_BYTES_PER_FUEL: usize = 4;

type Parser = fn(&str) -> Result<Value, String>;

pub(super) fn add_to(environment: &mut Environment) {
    for (name, parse) in [("fromjson", from_json as Parser), ("fromyaml", from_yaml), ("b64decode", from_base64)] {
        environment.add_filter(name, move |text: &Value, options: Kwargs| {
            let default: Option<Value> = options.has("default").then(|| options.get("default")).transpose()?;
            options.assert_all_used()?;
            let parsed = with_text(text, |text| parse(text).map_err(fault));
            parsed.or_else(|error| default.ok_or(error))
        });
    }
    environment.add_filter("b64encode", |value: &Value| match value.as_bytes() {
        Some(bytes) => Ok(BASE64_STANDARD.encode(bytes).into()),
        None => with_text(value, |text| Ok(BASE64_STANDARD.encode(text).into())),
    });
    environment.add_filter("shellquote", |value: &Value| {
        with_text(value, |text| Ok(format!("'{}'", text.replace('\'', r"'\''")).into()))
    });
    environment.add_filter("toyaml", |state: &State, value: &Value| {
        // A block of text would take in the line ends that follow it in the template.
        let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
        let yaml = serde_saphyr::to_string_with_options(defined(value)?, options);
        let yaml = yaml.map_err(|error| fault(error.to_string()))?;
        serialised(state, yaml, &AutoEscape::Json)
    });
    environment.add_filter("toxml", |state: &State, value: &Value, root: Option<&str>| {
        serialised(state, xml::write(root.unwrap_or("root"), defined(value)?)?, &AutoEscape::Html)
    });
    environment.add_filter("todict", |pairs: &Value| {
        let pair = |pair: Value| match pair.len() {
            Some(2) if pair.as_str().is_none() => Ok((pair.get_item_by_index(0)?, pair.get_item_by_index(1)?)),
            _ => Err(fault("todict takes a list of pairs")),
        };
        Ok::<_, Error>(Value::from_pairs(pairs.try_iter()?.map(pair).collect::<Result<Vec<_>, _>>()?))
    });
    environment.add_test("ip", |text: &Value| text.as_str().is_some_and(|text| text.parse::<IpAddr>().is_ok()));
    add_patterns(environment);
}

fn add_patterns(environment: &mut Environment) {
    environment.add_test("matching", |state: &mut State, text: &Value, pattern: &str| {
        let pattern = compiled(state, pattern, text)?;
        Ok::<_, Error>(text_of(text)?.is_some_and(|text| pattern.is_match(&text)))
    });
    environment.add_filter("regex_replace", |state: &mut State, text: &Value, pattern: &str, with: &str| {
        let pattern = compiled(state, pattern, text)?;
        with_text(text, |text| Ok(pattern.replace_all(text, with).into()))
    });
    environment.add_filter("regex_search", |state: &mut State, text: &Value, pattern: &str| {
        let pattern = compiled(state, pattern, text)?;
        with_text(text, |text| Ok(matches(&pattern, text).next().unwrap_or_default()))
    });
    environment.add_filter("regex_findall", |state: &mut State, text: &Value, pattern: &str| {
        let pattern = compiled(state, pattern, text)?;
        with_text(text, |text| Ok(matches(&pattern, text).collect()))
    });
}

/// Each match: the whole of it, or its one group, or the list of its groups.
fn matches(pattern: &Regex, text: &str) -> impl Iterator<Item = Value> {
    pattern.captures_iter(text).map(|found| {
        let group = |place| Value::from(found.get(place).map_or("", |group| group.as_str()));
        if found.len() <= 2 { group(found.len() - 1) } else { (1..found.len()).map(group).collect() }
    })
}

#[derive(Default)]
struct Patterns(HashMap<String, Arc<Regex>>);

/// A search may try each state of the pattern at each byte, and a counted repeat multiplies the states.
fn search_fuel(pattern: &str, text: &Value) -> u64 {
    let count =
        |braced: &str| braced.split_once('}')?.0.split(',').filter_map(|it| it.trim().parse::<u64>().ok()).max();
    let states = pattern.len() as u64
        + pattern
            .split('{')
            .skip(1)
            .filter_map(count)
            .fold(1, |all: u64, count| all.saturating_mul(count.max(1)).min(u32::MAX.into()));
    states.saturating_mul(text.as_str().map_or(0, str::len) as u64) / SEARCH_STEPS_PER_FUEL
}

/// It also charges for one search of `text`.
fn compiled(state: &mut State, pattern: &str, text: &Value) -> Result<Arc<Regex>, Error> {
    state.consume_fuel(search_fuel(pattern, text))?;
    if let Some(known) = state.get_extension::<Patterns>().and_then(|patterns| patterns.0.get(pattern)) {
        return Ok(known.clone());
    }
    state.consume_fuel(PATTERN_FUEL)?;
    let new = Arc::new(Regex::new(pattern).map_err(|error| fault(format!("the pattern is not valid: {error}")))?);
    let Patterns(known) = state.get_or_insert_extension_with(Patterns::default);
    if known.len() < PATTERNS_KEPT {
        known.insert(pattern.into(), new.clone());
    }
    Ok(new)
}

fn with_text(value: &Value, work: impl FnOnce(&str) -> Result<Value, Error>) -> Result<Value, Error> {
    text_of(value)?.map_or_else(|| Ok(Pending::value()), |text| work(&text))
}

fn defined(value: &Value) -> Result<&Value, Error> {
    if value.is_undefined() { Err(minijinja::ErrorKind::UndefinedError.into()) } else { Ok(value) }
}

/// It is printed as it is only in a file of its own kind: YAML in a page is text like any other.
fn serialised(state: &State, mut text: String, own: &AutoEscape) -> Result<Value, Error> {
    state.consume_fuel((text.len() / SERIALISED_BYTES_PER_FUEL) as u64)?;
    // The template's own line ends there.
    if text.ends_with('\n') {
        text.pop();
    }
    Ok(if state.auto_escape() == own { Value::from_safe_string(text) } else { text.into() })
}

fn from_json(text: &str) -> Result<Value, String> {
    document::parse(text.as_bytes()).map_err(|error| format!("this is not JSON: {error}"))
}

fn from_yaml(text: &str) -> Result<Value, String> {
    match &legation_hcl::parse_yaml("YAML", text.trim_start_matches('\u{feff}')).map_err(|it| it.to_string())?[..] {
        [] => Ok(().into()),
        [document] => Ok(of_tree(document)),
        _ => Err("this YAML has several documents".into()),
    }
}

fn of_tree(tree: &legation_hcl::Value) -> Value {
    match &tree.kind {
        Kind::Null => ().into(),
        Kind::Bool(flag) => (*flag).into(),
        Kind::Integer(number) => i64::try_from(*number).map_or_else(|_| (*number).into(), Value::from),
        Kind::Float(number) => (*number).into(),
        Kind::String(text) => text.into(),
        Kind::List(items) => items.iter().map(of_tree).collect(),
        Kind::Object(entries) => Value::from_pairs(entries.iter().map(|entry| (&entry.key, of_tree(&entry.value)))),
    }
}

fn from_base64(text: &str) -> Result<Value, String> {
    let standard = text.replace(char::is_whitespace, "").replace('-', "+").replace('_', "/");
    // The decoder's own error would show a byte of what may be a secret.
    LENIENT_BASE64.decode(standard).map(text_or_bytes).map_err(|_| "this is not base64".into())
}
