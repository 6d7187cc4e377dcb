use std::collections::BTreeMap;
use std::time::Duration;

use super::*;
use crate::parse;

#[derive(Debug, Default, PartialEq)]
struct Pool {
    name: String,
    max_size: u8,
    idle: Duration,
    tags: Vec<String>,
    meta: BTreeMap<String, String>,
    spare: Option<Box<Pool>>,
    children: Vec<Pool>,
    ordered: bool,
}

impl Decode for Pool {
    fn decode(input: &Input) -> Option<Self> {
        input.fields(|fields| {
            fields.refuse("script", "scripts are not supported");
            fields.warn("token", "has no effect");
            fields.ignore(["create_index", "modify_index"]);
            Self {
                name: fields.required(["name", "id"]),
                max_size: fields.with("max_size", |size| size.integer(1..=9)).unwrap_or(1),
                idle: fields.or_default("idle"),
                tags: fields.or_default("tags"),
                meta: fields.or_default("meta"),
                spare: fields.optional("spare"),
                children: fields.or_default(["children", "child"]),
                ordered: fields.with("order", |order| order.word(&[("", false), ("fifo", true)])).unwrap_or_default(),
            }
        })
    }
}

fn read(text: &str) -> Result<Decoded<Pool>, Faults> {
    decode(&parse("f", text.as_bytes())?)
}

fn pool(text: &str) -> Pool {
    read(text).unwrap().value
}

fn named(name: &str) -> Pool {
    Pool { name: name.into(), max_size: 1, ..Pool::default() }
}

#[test]
fn keys_match_in_any_style_but_map_keys_are_kept() {
    let expected = Pool {
        max_size: 3,
        idle: Duration::from_secs(2),
        meta: [("My_Key".into(), "a".into()), ("mykey".into(), "b".into())].into(),
        ordered: true,
        ..named("p")
    };
    assert_eq!(pool(r#"id = "p" max_size = 3 idle = "2s" order = "FIFO" meta { My_Key = "a" mykey = "b" }"#), expected);
    let json = r#"{"NAME": "p", "MaxSize": 3.0, "Idle": 2e9, "Order": "fifo", "Meta": {"My_Key": "a", "mykey": "b"}}"#;
    assert_eq!(pool(json), expected);
}

#[test]
fn a_block_may_be_given_once_repeated_or_in_a_list() {
    let expected = Pool { spare: Some(Box::new(Pool { max_size: 2, ..named("s") })), ..named("p") };
    for spare in [
        r#"spare { name = "s" max_size = 2 }"#,
        r#"spare { name = "s" } spare = { max_size = 2 }"#,
        r#"spare = [{ name = "s" max_size = 2 }]"#,
    ] {
        assert_eq!(pool(&format!("name = \"p\" {spare}")), expected);
    }
    let parent = pool(r#"name = "p" child { name = "a" } child { name = "b" } children = [{ name = "c" }]"#);
    assert_eq!(parent.children, ["a", "b", "c"].map(named));
}

#[test]
fn what_go_clients_send_for_unset_fields_passes_in_silence() {
    let json = r#"{"ID": "", "Name": "p", "Idle": "", "Tags": null, "Spare": null, "Order": "",
        "Script": {"Args": [], "Shell": false, "Timeout": "0s"}, "Token": "", "CreateIndex": 7}"#;
    let decoded = read(json).unwrap();
    assert_eq!((decoded.value, decoded.warnings), (named("p"), vec![]));
    assert_eq!(pool(r#"{"ID": "p", "Name": "p"}"#), named("p"));
}

#[test]
fn every_fault_is_listed_with_its_line_and_path() {
    let text = r#"max_size = 10
        tags = "a"
        idle = "soon"
        children = [{ name = "a" }, { name = 1 }]
        spare { name = "a"
                id = "b" }
        script = "true"
        order = "lifo"
        max_szie = 1
        colour = "red""#;
    let expected = [
        "f:1: `name` is required",
        "f:1: max_size: 10 is not between 1 and 9",
        "f:2: tags: expected a list, found a string",
        r#"f:3: idle: "soon" is not a duration: write a number and a unit (ns, us, ms, s, m or h), such as "10s" or "1m30s""#,
        "f:4: children[1].name: expected a string, found a number",
        "f:6: spare.name: already given on line 5",
        "f:7: script: scripts are not supported",
        r#"f:8: order: "lifo" is not one of: fifo"#,
        "f:9: max_szie: unknown key; did you mean `max_size`?",
        "f:10: colour: unknown key",
    ];
    assert_eq!(read(text).unwrap_err().to_string(), expected.join("\n"));
}

#[test]
fn a_warning_names_the_key_and_not_its_value() {
    let warnings = read("name = \"p\"\ntoken = \"secret\"").unwrap().warnings;
    assert_eq!(warnings.iter().map(Fault::to_string).collect::<Vec<_>>(), ["f:2: token: has no effect"]);
}

#[test]
fn a_document_is_not_taken_out_of_a_list() {
    assert_eq!(read(r#"[{"name": "p"}]"#).unwrap_err().to_string(), "f:1: expected an object, found a list");
}

#[test]
fn a_later_file_replaces_scalars_and_adds_to_lists() {
    let files = [("a", r#"name = "a" tags = ["a"] idle = "1s""#), ("b", r#"name = "b" tags = ["b"]"#)];
    let values = files.map(|(source, text)| parse(source, text.as_bytes()).unwrap());
    let expected = Pool { tags: vec!["a".into(), "b".into()], idle: Duration::from_secs(1), ..named("b") };
    assert_eq!(decode_all_with(&values, Pool::decode).unwrap().value, expected);
}

#[test]
fn a_flood_of_faults_is_counted_and_not_listed() {
    let faults = read(&format!("name = \"p\" {}", "x = 1 ".repeat(150))).unwrap_err();
    assert_eq!((faults.len(), faults.iter().count()), (150, crate::MAX_FAULTS));
    assert!(faults.to_string().ends_with("\nand 50 more"));
}
