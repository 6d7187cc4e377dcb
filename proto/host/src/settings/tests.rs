use std::fs;

use clap::Parser;

use super::*;

#[derive(Parser)]
struct Flags {
    #[arg(long)]
    port: Option<String>,
    #[arg(long)]
    peer: Vec<String>,
    #[arg(long)]
    key_file: Option<String>,
    #[command(flatten)]
    common: CommonFlags,
}

/// The port and the peers, or the report, with the files in a folder that is left out of it.
fn configure(flags: &str, variables: &[(&str, &str)], files: &[(&str, &str)]) -> Result<(u16, Vec<u8>), String> {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    let prefix = format!("{}/", folder.path().display());
    let flags = Flags::parse_from(["test", "--config-dir", &prefix].into_iter().chain(flags.split_whitespace()));
    let environment = |name: &str| variables.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned());
    let configured = flags.common.configure_in(&environment, |settings| {
        let port = settings.one("port", &flags.port, "port").required().parse();
        let peers = settings.many("peer", &flags.peer, "peers").parse_all();
        settings.one("key-file", &flags.key_file, "key_file").secret(str::parse::<u8>);
        Some((port?, peers))
    });
    configured.map(|configured| configured.value).map_err(|error| error.0.to_string().replace(&prefix, ""))
}

#[test]
fn a_flag_beats_a_variable_which_beats_the_last_file() {
    let files = [("a.hcl", "port = 1\npeers = [1]"), ("b.json", r#"{"port": 2, "peers": [2]}"#)];
    let variables = [("LEGATION_PORT", "3"), ("LEGATION_PEER", "3, 4")];
    assert_eq!(configure("", &[], &files), Ok((2, vec![1, 2])));
    assert_eq!(configure("", &[("LEGATION_PORT", "")], &files), Ok((2, vec![1, 2])));
    assert_eq!(configure("", &variables, &files), Ok((3, vec![3, 4])));
    assert_eq!(configure("--port 5 --peer 5 --peer 6", &variables, &files), Ok((5, vec![5, 6])));
}

#[test]
fn the_faults_of_every_source_are_listed_together() {
    let files = [("a.hcl", "port ="), ("b.hcl", "\nport = 70000\npeer = [1]")];
    let report = configure("--port x --key-file /missing", &[("LEGATION_LOG_JSON", "maybe")], &files).unwrap_err();
    let places: Vec<_> = report.lines().map(|line| line.split(": ").next().unwrap()).collect();
    assert_eq!(places, ["a.hcl:1", "--key-file", "--port", "b.hcl:2", "b.hcl:3", "LEGATION_LOG_JSON"], "{report}");
    assert!(report.contains("cannot read /missing") && report.contains("did you mean `peers`?"), "{report}");
}

#[test]
fn a_missing_setting_is_named_in_all_its_forms() {
    let report = configure("", &[], &[]).unwrap_err();
    assert_eq!(report, "--port: required (or LEGATION_PORT, or `port` in a config file)");
}

#[test]
fn a_setting_is_not_called_missing_when_a_broken_file_may_hold_it() {
    let report = configure("", &[], &[("a.hcl", "port = 1\n{")]).unwrap_err();
    assert!(report.starts_with("a.hcl:2") && !report.contains("required"), "{report}");
}

#[test]
fn a_change_is_named_by_its_key_unless_it_is_one_of_spelling_or_is_excepted() {
    let written = |text: &str| Written::of(&[legation_hcl::parse("f", text.as_bytes()).unwrap()], &[]);
    let before = written(r#"node_name = "a" ports { dns = 1 http = 2 } peers = [1, 2] gone = 1 service { port = 1 }"#);
    let after = written(r#"{"NodeName": "a", "ports": [{"dns": 1, "http": 3}], "peers": [2, 1], "service_x": 1}"#);
    assert_eq!(after.changed_since(&before, &["service"]), ["gone", "peers", "ports.http", "service_x"]);
}
