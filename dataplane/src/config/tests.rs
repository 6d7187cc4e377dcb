mod acl;
mod admin;
mod api;
mod checks;
mod consul;

use std::{fs, net::SocketAddr, time::Duration};

use clap::{Args, Command, FromArgMatches};
use legation_host::{Configured, linux};
use legation_link::Secrets;

use super::{bootstrap::BootstrapConfig, *};

const WEB: &str = r#"service { name = "web", port = 80, connect { sidecar_service {} } }"#;
const API: &str = r#"service { name = "api", port = 81, connect { sidecar_service {} } }"#;

/// Reads `words` and one config file. `@` stands for a folder that holds `c.hcl` and `join.token`.
fn configure<F: Args + FromArgMatches, T>(
    words: &str,
    file: &str,
    common: fn(&F) -> &CommonFlags,
    read: fn(&F, &mut Settings) -> Option<T>,
) -> Result<Configured<T>, Vec<String>> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().to_str().unwrap();
    fs::write(folder.path().join("c.hcl"), file.replace('@', path)).unwrap();
    fs::write(folder.path().join("join.token"), Secrets::generate().join_token.to_text()).unwrap();
    let words = format!("dataplane --config-file @/c.hcl {words}").replace('@', path);
    let matches = F::augment_args(Command::new("dataplane")).get_matches_from(words.split_whitespace());
    let flags = F::from_arg_matches(&matches).unwrap();
    let configured = common(&flags).configure_in(&|_| None, |settings| read(&flags, settings));
    configured.map_err(|error| error.0.iter().map(|fault| fault.to_string().replace(path, "@")).collect())
}

fn run(words: &str, file: &str) -> Result<Configured<Config>, Vec<String>> {
    configure(words, file, |flags: &RunFlags| &flags.common, RunFlags::read)
}

fn dev(words: &str, file: &str) -> Config {
    run(&format!("--dev {words}"), file).unwrap().value
}

fn bootstrap(words: &str, file: &str) -> Result<BootstrapConfig, Vec<String>> {
    configure(words, file, |flags: &BootstrapFlags| &flags.common, BootstrapFlags::read).map(|found| found.value)
}

fn at(address: &str) -> Option<SocketAddr> {
    Some(address.parse().unwrap())
}

fn plain(address: &str) -> Addresses {
    Addresses { http: Vec::from_iter(at(address).map(Address::Ip)), https: Vec::new(), dns: Vec::new(), xds: None }
}

fn servers(config: &Config) -> Vec<String> {
    config.servers.names.iter().map(ToString::to_string).collect()
}

#[track_caller]
fn assert_faults(faults: &[String], starts: &[&str]) {
    let agree =
        faults.len() == starts.len() && faults.iter().zip(starts).all(|(fault, start)| fault.starts_with(start));
    assert!(agree, "{faults:#?}");
}

#[test]
fn dev_needs_nothing_else() {
    let config = dev("", "");
    assert_eq!((&config.node.name, config.node.address.to_string()), (&linux::hostname(), "127.0.0.1".into()));
    assert_eq!(servers(&config), ["127.0.0.1:8300"]);
    let expected =
        Addresses { dns: Vec::from_iter(at("127.0.0.1:8600")), xds: at("127.0.0.1:8502"), ..plain("127.0.0.1:8500") };
    assert_eq!(config.addresses, expected);
    assert!(config.data_dir.is_none() && config.enrolment.is_none() && config.envoy.is_none());
}

#[test]
fn dev_refuses_secrets_storage_and_other_networks_by_name() {
    let words = "--dev --data-dir d --join-token-file @/join.token --advertise 192.0.2.1 --server db --http 0.0.0.0 \
                 --envoy-admin [::]:1";
    let faults = run(words, "addresses { dns = \"0.0.0.0\" }").unwrap_err();
    let places = ["--advertise", "--data-dir", "--envoy-admin", "--http", "--join-token-file", "--server", "@/c.hcl:1"];
    assert_faults(&faults, &places);
    assert!(faults.iter().all(|fault| fault.contains(": --dev ")), "{faults:#?}");
}

#[test]
fn a_new_node_needs_a_join_token_or_else_a_pin_and_a_login() {
    let enrol = |words: &str| run(&format!("--advertise 127.0.0.1 --data-dir @/new {words}"), "");
    let (pin, login) = (Secrets::generate().cluster_key.pin(), "--login-method ci --login-jwt-file @/join.token");
    let enrolment = enrol(&format!("--ca-pin {pin} {login}")).unwrap().value.enrolment.unwrap();
    assert!(enrolment.ca_pin.is_some() && enrolment.login.unwrap().method == "ci");
    for (words, fault) in [
        (format!("--ca-pin {pin}"), "--join-token-file: required"),
        (login.into(), "--ca-pin: required"),
        (format!("--ca-pin {pin} --login-method ci"), "--login-jwt-file: required"),
        (
            format!("--ca-pin {pin} --login-method ci --login-jwt-file @/c.hcl"),
            "--login-jwt-file: @/c.hcl: there is no",
        ),
        (format!("--ca-pin-file @/join.token {login}"), "--ca-pin-file: @/join.token: this is not a CA pin"),
        (format!("--ca-pin {pin} --ca-pin-file @/c.hcl {login}"), "--ca-pin-file: give the pin or its file"),
        ("--join-token-file @/none".into(), "--join-token-file: cannot read @/none"),
    ] {
        assert_faults(&enrol(&words).unwrap_err(), &[fault]);
    }
}

#[test]
fn every_fault_is_listed_at_once() {
    let file = format!("node_nam = \"a\"\nports {{ dns = 70000 }}\n{WEB}\n{WEB}");
    let words =
        "--advertise here --http nowhere --join-token-file @/c.hcl --token-file @/none --drain-timeout 5 --node-meta a";
    assert_faults(
        &run(words, &file).unwrap_err(),
        &[
            "--advertise: \"here\" is not",
            "--data-dir: required",
            "--drain-timeout: ",
            "--http: \"nowhere\" is not",
            "--join-token-file: @/c.hcl: this is not a whole join.token",
            "--node-meta: \"a\" is not KEY:VALUE",
            "--token-file: cannot read @/none",
            "@/c.hcl:1: node_nam: unknown key; did you mean `node_name`?",
            "@/c.hcl:2: ports.dns: 70000 is not between",
            "@/c.hcl:4: the service id \"web\" is already used",
        ],
    );
}

#[test]
fn a_file_with_consuls_keys_is_enough() {
    let file = r#"
        node_name = "edge"
        advertise_addr = "127.0.0.7"
        data_dir = "/var/lib/legation"
        datacenter = "East"
        retry_join = ["127.0.0.2", "servers.example:8301"]
        join_token_file = "@/join.token"
        client_addr = "0.0.0.0"
        addresses { grpc = "127.0.0.9" }
        ports { http = 80, dns = -1, sidecar_max_port = 21001 }
        node_meta { rack = "r1", row = 4 }
        log_level = "WARN""#;
    let config = run("--node-meta rack:r:2", file).unwrap().value;
    assert_eq!((config.node.name.as_str(), config.servers.datacenter.as_deref()), ("edge", Some("east")));
    assert_eq!(servers(&config), ["127.0.0.2:8300", "servers.example:8300", "servers.example:8301"]);
    assert_eq!(config.addresses, Addresses { xds: at("127.0.0.9:8502"), ..plain("0.0.0.0:80") });
    assert_eq!(config.sidecar_ports, 21000..=21001);
    assert_eq!(config.node.meta, [("rack".into(), "r:2".into()), ("row".into(), "4".into())].into());
}

#[test]
fn a_server_on_the_command_line_is_taken_as_typed() {
    assert_eq!(servers(&dev("--server 127.0.0.1:8301", "")), ["127.0.0.1:8301"]);
}

#[test]
fn files_fill_in_the_half_of_an_address_that_a_flag_leaves_out() {
    let file = "client_addr = \"127.0.0.5\"\nports { http = -1, dns = 53 }";
    let addresses = dev("--http 81 --dns ::1 --xds off", file).addresses;
    assert_eq!(addresses, Addresses { dns: Vec::from_iter(at("[::1]:53")), ..plain("127.0.0.5:81") });
}

#[test]
fn envoy_runs_for_the_only_proxy_or_the_chosen_one() {
    let both = format!("{WEB}\n{API}");
    let envoy = dev("--outbound-grace 20s -- --concurrency 4", WEB).envoy.unwrap();
    assert_eq!((envoy.proxy_id.as_str(), envoy.outbound_grace), ("web-sidecar-proxy", Duration::from_secs(20)));
    assert_eq!(envoy.arguments, ["--concurrency", "4"]);
    assert_eq!(dev("--proxy-id api-sidecar-proxy", &both).envoy.unwrap().proxy_id, "api-sidecar-proxy");
    assert!(dev("--no-envoy", &both).envoy.is_none());

    assert_faults(&run("--dev", &both).unwrap_err(), &["--proxy-id: required, to choose among the proxies \"api-"]);
    assert_faults(&run("--dev --proxy-id web", WEB).unwrap_err(), &["--proxy-id: the config files define no proxy"]);
    assert_faults(&run("--dev --xds off", WEB).unwrap_err(), &["--no-envoy: required, since xDS is off"]);
}

#[test]
fn a_bootstrap_comes_from_flags_or_from_the_files_of_a_run() {
    let expected = |xds| BootstrapConfig {
        proxy_id: "web-sidecar-proxy".into(),
        service: "web".into(),
        xds: at(xds).unwrap(),
        envoy_admin: at("127.0.0.1:19000").unwrap(),
        token: None,
    };
    assert_eq!(bootstrap("--proxy-id web-sidecar-proxy", ""), Ok(expected("127.0.0.1:8502")));
    assert_eq!(bootstrap("", &format!("data_dir = \"d\"\nports {{ grpc = 9 }}\n{WEB}")), Ok(expected("127.0.0.1:9")));
    assert_faults(&bootstrap("", "").unwrap_err(), &["--proxy-id: required"]);
}

#[test]
fn the_manual_lists_every_flag() {
    let manual = include_str!("../../../docs/configuration.md");
    let command = RunFlags::augment_args(Command::new("run"));
    let flags = command.get_arguments().filter_map(|flag| flag.get_long());
    assert_eq!(Vec::from_iter(flags.filter(|flag| !manual.contains(&format!("`--{flag}`")))), [""; 0]);
}
