mod mistakes;
mod properties;

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use crate::{ANY_KEY, Error, Filter};

/// Has each form that serde gives the API's types: flattened, left out, optional and free.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Row {
    name: String,
    #[serde(flatten)]
    listener: Listener,
    tags: Vec<String>,
    meta: Option<BTreeMap<String, String>>,
    checks: Vec<Check>,
    #[serde(skip_serializing_if = "Option::is_none")]
    proxy: Option<Listener>,
    config: Value,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Listener {
    port: u64,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    native: bool,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Check {
    status: &'static str,
    codes: Vec<u16>,
}

fn parse(text: &str) -> Result<Filter, Error> {
    let listener = Listener { port: 1, native: true };
    let specimen = Row {
        tags: vec![String::new()],
        meta: Some([(ANY_KEY.into(), String::new())].into()),
        checks: vec![Check { status: "", codes: vec![0] }],
        proxy: Some(listener.clone()),
        listener,
        ..Row::default()
    };
    Filter::parse(text, &specimen)
}

fn rows() -> [Row; 3] {
    let meta = |pairs: &[(&str, &str)]| Some(pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect());
    let check = |status, codes: &[u16]| Check { status, codes: codes.into() };
    let a = Row {
        name: "a".into(),
        listener: Listener { port: 80, native: true },
        tags: vec!["v1.2".into(), "all".into()],
        meta: meta(&[("env", "prod"), ("a/b~", "é \"x\""), ("blank", "")]),
        checks: vec![check("passing", &[200]), check("warning", &[200, 429])],
        proxy: None,
        config: json!({"timeout": 1.5, "hosts": ["x", 7], "deep": {"on": true}}),
    };
    let b = Row {
        name: "b".into(),
        listener: Listener { port: u64::MAX, native: false },
        tags: vec!["v2".into()],
        meta: meta(&[("env", "/test")]),
        checks: vec![check("passing", &[])],
        proxy: Some(Listener { port: 21000, native: false }),
        config: json!({"timeout": "never"}),
    };
    [a, b, Row { name: "c".into(), ..Row::default() }]
}

/// Each case is an expression, and the names of the rows that it admits.
#[track_caller]
fn assert_admits(cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        let filter = parse(text).unwrap_or_else(|error| panic!("{text}: {error}"));
        let names: String = rows().into_iter().filter(|row| filter.admits(row)).map(|row| row.name).collect();
        assert_eq!(names, *expected, "{text}");
    }
}

#[test]
fn a_value_takes_the_type_of_its_field() {
    assert_admits(&[
        ("Port==80", "a"),
        (r#" Port != "80" "#, "bc"),
        (r#"Port == "0x50""#, "a"),
        ("Port == 18446744073709551615", "b"),
        ("Port == 18446744073709551614 or Port == -1", ""),
        ("Native == true", "a"),
        ("Name == A", ""),
        ("Name == `a`", "a"),
        (r#"Name == "\x61" or Name == "\142" or Name == "\u0063""#, "abc"),
        (r#"Meta["a/b~"] == "\xc3\xa9 \"x\"""#, "a"),
        (r#"Meta.env == "/test""#, "b"),
    ]);
}

#[test]
fn a_field_that_is_left_out_is_zero() {
    assert_admits(&[
        ("Native == false", "bc"),
        ("Proxy.Port == 0", "ac"),
        ("Proxy is nil", "ac"),
        ("Meta is empty", "c"),
    ]);
}

#[test]
fn a_missing_key_fails_every_test_but_emptiness() {
    assert_admits(&[
        (r#"Meta.blank == """#, "a"),
        (r#"Meta.blank != """#, "bc"),
        (r#"Meta.blank matches """#, "a"),
        (r#"Meta.blank not matches """#, "bc"),
        (r#""" in Meta.blank"#, "a"),
        ("Meta.env is empty", "c"),
        ("Meta.env is not empty", "ab"),
    ]);
}

#[test]
fn membership_is_of_items_keys_or_substrings() {
    assert_admits(&[
        ("v1.2 in Tags", "a"),
        ("v1 in Tags", ""),
        ("all in Tags", "a"),
        ("not all not in Tags", "a"),
        ("Tags not contains v2", "ac"),
        ("Meta contains blank", "a"),
        ("ro in Meta.env", "a"),
        ("429 in Checks.Codes", "a"),
    ]);
}

#[test]
fn selectors_have_dots_brackets_indexes_and_pointers() {
    assert_admits(&[
        ("Meta[ `env` ] == prod", "a"),
        ("Tags.1 == all", "a"),
        ("Checks.0.Status == passing", "ab"),
        (r#""/Checks/1/Status" != warning"#, "bc"),
        (r#""/Meta/a~1b~0" matches "(?i)^é .X""#, "a"),
        (r#"v2 in "/Tags""#, "b"),
    ]);
}

#[test]
fn a_selector_through_a_list_asks_for_any_item() {
    assert_admits(&[
        ("Checks.Status == warning", "a"),
        ("Checks.Status != warning", "ab"),
        ("not Checks.Status == warning", "bc"),
        ("Checks.Codes is empty", "b"),
        ("Checks is empty", "c"),
    ]);
}

#[test]
fn not_binds_tighter_than_and_and_that_than_or() {
    assert_admits(&[
        ("Name == a or Name == b and Port == 0", "a"),
        ("(Name == a or Name == c) and Port == 0", "c"),
        ("not Name == a and not(Name == b)", "c"),
        ("not\r\n\tnot Name == a", "a"),
    ]);
}

#[test]
fn loops_name_items_indexes_keys_and_values() {
    assert_admits(&[
        ("any Tags as tag { tag matches `^v\\d$` }", "b"),
        ("all Checks as check { check.Status == passing }", "bc"),
        ("any Checks as i, check { i == 1 and check.Status == warning and Port == 80 }", "a"),
        ("any Meta as key { key == blank }", "a"),
        ("any Meta as _, value { value == prod } or Name == c", "ac"),
        ("any Checks as x { any x.Codes as x { x == 429 } }", "a"),
        ("any Tags as tag { all Checks as check { tag == v2 and check.Status == passing } }", "b"),
    ]);
}

#[test]
fn free_values_are_compared_as_whatever_they_turn_out_to_be() {
    assert_admits(&[
        ("Config.timeout == 1.5", "a"),
        ("Config.timeout == never", "b"),
        ("Config.deep.on == true", "a"),
        ("7 in Config.hosts", "a"),
        ("any Config.hosts as host { host == x }", "a"),
        ("any Config as key { key == timeout }", "ab"),
    ]);
}
