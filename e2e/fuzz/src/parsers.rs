//! Each parser's seeds, and what must hold of it for any input.

use std::collections::BTreeMap;

use legation_filter::{ANY_KEY, Filter};
use legation_hcl::{Faults, Kind, Value, decode, format_duration, parse, parse_duration, parse_json};
use serde_json::{Value as Json, json};

use crate::fuzzer::fuzz;

/// An error is for people to read, however long the input was.
const ERROR_BYTES: usize = 1024;

const FILTERS: [&str; 4] = [
    r#"Port == 80 and not (Name != "a\x41\u00e9\101\n" or Meta["a-b"] is not empty)"#,
    r#"v1 not in Tags or "/Checks/0/Status" matches `(?i)^pa[a-z]{1,9}(x|\d)*$`"#,
    "any Checks as i, check { i == 0 and all check.Codes as code { code != -1.5 } }",
    "Checks.Codes contains 200 and Config.a.0 is nil and all Meta as _, v { v in Name }",
];
const JSON: [&str; 3] = [
    r#"{"Name": "web", "Port": 80, "Tags": ["a", null], "Check": {"TTL": 1.5e9, "On": true}}"#,
    r#"[{"KV": {"Key": "\u00e9\ud83e\udd80\n\/", "Flags": 18446744073709551615}}, [], -0.25]"#,
    r#""text""#,
];
const HCL: [&str; 4] = [
    "# note\nservice \"web\" {\n  port = 0x50, tags = [\"a\", 1.5e3, true,]\n  /* b */ check { ttl = \"${var \"x\"}\" }\n}\n",
    "script = <<-END\n    one\n      two\n    END\nmeta = { \"a.b\" = \"\\u00e9\\x41\\n\" } // c\n",
    "list = [{ a = -1 }, [<<E\n\nE\n]]\r\n",
    "{\"a\": [1, 2,], // c\n}",
];

#[test]
fn a_filter_is_refused_in_few_words_or_can_judge_any_row() {
    fuzz(&FILTERS, r#"( ) { } [ ] " ` \ . , _ / ~1 == != not and or in is any as matches Tags {999} [^ (?"#, |input| {
        let check = |status, codes| json!({"Status": status, "Codes": codes});
        let row = |meta, checks, config| json!({"Name": "aé", "Port": 80, "Tags": ["v1"], "Meta": meta, "Checks": checks, "Config": config});
        let specimen = row(json!({ANY_KEY: ""}), json!([check("", json!([0]))]), Json::Null);
        let text = String::from_utf8_lossy(input);
        let filter = match Filter::parse(&text, &specimen) {
            Ok(filter) => filter,
            Err(error) => {
                assert!(error.character <= text.chars().count() + 1 && error.cause.len() < ERROR_BYTES, "{error}");
                return false;
            }
        };
        let rows = [row(json!({"a-b": "é"}), json!([check("passing", json!([200]))]), json!({"a": [1]})), json!([])];
        if let Ok(opposite) = Filter::parse(&format!("not ({text})"), &specimen) {
            assert!(rows.iter().all(|row| filter.admits(row) != opposite.admits(row)));
        }
        true
    });
}

#[test]
fn a_body_is_read_as_serde_json_reads_it() {
    fuzz(&JSON, r#"{ } [ ] " : , \ \u \ud83e null true - . e 0 {"a":"#, |input| {
        let (ours, theirs) = (parse_json("body", input), serde_json::from_slice::<Json>(input));
        match (&ours, &theirs) {
            (Ok(ours), Ok(theirs)) => assert!(agree(ours, theirs), "{ours:?} is not {theirs}"),
            (Err(faults), Ok(_)) => assert!(faults.to_string().contains("nest"), "{faults}"),
            (Err(faults), Err(_)) => assert_readable(faults),
            // Only we take a byte order mark, and the encodings that it announces.
            (Ok(_), Err(error)) => assert!(!input[0].is_ascii(), "{error}"),
        }
        ours.is_ok()
    });
}

#[test]
fn a_file_is_refused_in_few_words_or_reads_the_same_with_crlf() {
    fuzz(&HCL, "{ } [ ] \" = , : \\ \\u ${ << <<- END \n # /* */ // 0x - . e a{", |input| {
        let parsed = parse("file", input).inspect_err(assert_readable);
        if let Ok(text) = str::from_utf8(input)
            && !text.contains(['\r', '\0'])
        {
            assert_eq!(parse("file", text.replace('\n', "\r\n").as_bytes()), parsed);
        }
        parsed.inspect(|value| drop(decode::<Json>(value))).is_ok()
    });
}

#[test]
fn a_duration_is_refused_in_few_words_or_survives_being_printed() {
    fuzz(&["1h2m3.5s", "+.25ms", "2562047h47m16.854775807s", "1µs7ns", "0"], "h m s ms us ns . + - 0 9", |input| {
        let parsed = parse_duration(&String::from_utf8_lossy(input));
        match &parsed {
            Ok(duration) => assert_eq!(parse_duration(&format_duration(*duration)), parsed),
            Err(error) => assert!(error.to_string().len() < ERROR_BYTES),
        }
        parsed.is_ok()
    });
}

fn assert_readable(faults: &Faults) {
    assert!(faults.len() == 1 && faults.to_string().len() < ERROR_BYTES, "{faults}");
}

fn agree(ours: &Value, theirs: &Json) -> bool {
    // serde_json gives up the last bits of a long number for speed.
    let is_close =
        |ours: f64| theirs.as_f64().is_some_and(|theirs| (ours - theirs).abs() <= ours.abs() * 1e-12 + 1e-300);
    match (&ours.kind, theirs) {
        (Kind::Null, Json::Null) => true,
        (Kind::Bool(ours), Json::Bool(theirs)) => ours == theirs,
        (Kind::String(ours), Json::String(theirs)) => ours == theirs,
        (Kind::Integer(ours), Json::Number(theirs)) => {
            theirs.as_i128().map_or(is_close(*ours as f64), |exact| exact == *ours)
        }
        (Kind::Float(ours), _) => is_close(*ours),
        (Kind::List(ours), Json::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(ours, theirs)| agree(ours, theirs))
        }
        (Kind::Object(ours), Json::Object(theirs)) => {
            let last_of_each: BTreeMap<_, _> = ours.iter().map(|entry| (&entry.key, &entry.value)).collect();
            last_of_each.keys().copied().eq(theirs.keys())
                && last_of_each.iter().all(|(key, ours)| agree(ours, &theirs[*key]))
        }
        _ => false,
    }
}
