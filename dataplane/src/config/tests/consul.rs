//! Files that were written for Consul's client agents.

use super::*;
use crate::dns::DnsConfig;

const REQUIRED: &str = "--data-dir d --join-token-file @/join.token";

fn faults(file: &str) -> Vec<String> {
    run("--dev", file).unwrap_err()
}

#[test]
fn each_key_with_no_meaning_gets_one_warning_that_shows_no_value() {
    let file = r#"
        server = false
        leave_on_terminate = true
        connect { enabled = true }
        encrypt = "hush"
        acl { enabled = true, tokens { agent = "hush", replication = "hush" } }
        ports { serf_lan = 8301, grpc = 8502 }
        telemetry { circonus_api_token = "hush", disable_hostname = true }
        dns_config { use_cache = true }
        skip_leave_on_interrupt = true"#;
    let warnings = run("--dev", file).unwrap().warnings;
    let paths =
        ["encrypt", "acl.tokens.replication", "ports.serf_lan", "telemetry.circonus_api_token", "dns_config.use_cache"];
    let expected = [&paths[..], &["skip_leave_on_interrupt"]].concat();
    assert_eq!(Vec::from_iter(warnings.iter().map(|warning| warning.path.as_str())), expected);
    assert!(!format!("{warnings:?}").contains("hush"));
}

#[test]
fn a_misspelt_key_is_a_fault_even_in_a_block_that_has_no_effect() {
    let file = "encrpyt = \"hush\"\nacl { tokens { agnet = \"hush\" } }\nports { serf_lam = 1 }\ndns_config { soa { retri = 1 } }";
    assert_eq!(
        faults(file),
        [
            "@/c.hcl:1: encrpyt: unknown key; did you mean `encrypt`?",
            "@/c.hcl:2: acl.tokens.agnet: unknown key; did you mean `agent`?",
            "@/c.hcl:3: ports.serf_lam: unknown key; did you mean `serf_lan`?",
            "@/c.hcl:4: dns_config.soa.retri: unknown key; did you mean `retry`?",
        ]
    );
}

#[test]
fn what_a_dataplane_cannot_be_or_do_is_a_fault() {
    let file = "server = true\npartition = \"a.b\"\nretry_join = [\"provider=aws secret_access_key=hush\"]";
    let faults = faults(file);
    let starts = [
        "@/c.hcl:1: server: a dataplane cannot",
        "@/c.hcl:2: partition: the partition",
        "@/c.hcl:3: retry_join[0]: cloud",
    ];
    assert_faults(&faults, &starts);
    assert!(!faults[2].contains("hush"));
}

#[test]
fn the_bound_address_is_advertised_unless_another_is() {
    let address = |file| run(REQUIRED, file).unwrap().value.node.address.to_string();
    assert_eq!(address("bind_addr = \"127.0.0.4\""), "127.0.0.4");
    assert_eq!(address("bind_addr = \"0.0.0.0\"\nadvertise_addr = \"127.0.0.5\""), "127.0.0.5");
    assert_eq!(address(r#"bind_addr = "{{ GetInterfaceIP \"^lo$\" }}""#), "127.0.0.1");
}

#[test]
fn a_node_has_the_addresses_and_locality_that_it_is_given() {
    let file = r#"advertise_addr_wan = "127.0.0.8" tagged_addresses { vpn = "a.example" } locality { zone = "z" }"#;
    let node = dev("", file).node.to_node(uuid::Uuid::nil());
    let tagged = Vec::from_iter(node.tagged_addresses.iter().map(|(tag, address)| format!("{tag} {address}")));
    assert_eq!(tagged, ["lan 127.0.0.1", "lan_ipv4 127.0.0.1", "vpn a.example", "wan 127.0.0.8", "wan_ipv4 127.0.0.8"]);
    assert_eq!(node.locality.unwrap().zone, "z");
}

#[test]
fn both_lists_of_servers_count_and_dns_listens_on_every_client_address() {
    let config = dev("", r#"retry_join = ["127.0.0.2"] start_join = ["127.0.0.3"] client_addr = "127.0.0.1 ::1""#);
    assert_eq!(servers(&config), ["127.0.0.2:8300", "127.0.0.3:8300"]);
    assert_eq!(config.addresses.dns, ["127.0.0.1:8600", "[::1]:8600"].map(|address| at(address).unwrap()));
}

#[test]
fn dns_takes_all_its_keys() {
    let file = r#"
        domain = "Corp.Example."
        alt_domain = "consul"
        recursors = ["127.0.0.53", "[::1]:54"]
        dns_config {
          service_ttl { "Web*" = "1m" }
          node_ttl = "5s", only_passing = true, enable_truncate = true, a_record_limit = 2, udp_answer_limit = 4
          allow_stale = true, max_stale = "9s", recursor_timeout = "1s", recursor_strategy = "random"
          disable_compression = true, enable_additional_node_meta_txt = false
          soa { refresh = 1, retry = 2, expire = 3, min_ttl = 4 }
        }"#;
    let expected = DnsConfig {
        domain: "corp.example.".parse().unwrap(),
        alt_domain: "consul.".parse().ok(),
        recursors: ["127.0.0.53:53", "[::1]:54"].into_iter().filter_map(at).collect(),
        recursor_timeout: Duration::from_secs(1),
        shuffle_recursors: true,
        service_ttl: [("web*".into(), 60)].into(),
        node_ttl: 5,
        soa: crate::dns::Soa { refresh: 1, retry: 2, expire: 3, min_ttl: 4 },
        only_passing: true,
        prefer_namespace: false,
        enable_truncate: true,
        a_record_limit: 2,
        udp_answer_limit: 4,
        max_age: Some(Duration::from_secs(9)),
        compression: false,
        additional_meta: false,
    };
    assert_eq!(dev("", file).dns, expected);
    assert_eq!(dev("", "dns_config {}").dns, DnsConfig::default());
}

#[test]
fn dns_settings_that_could_not_work_are_faults() {
    let file = "domain = \".\"\nrecursors = [\"ns.example\"]\ndns_config { service_ttl { \"*-db\" = \"1s\" } }";
    let starts = ["@/c.hcl:1: domain: ", "@/c.hcl:2: recursors[0]: ", "@/c.hcl:3: dns_config.service_ttl: \"*-db\""];
    assert_faults(&faults(file), &starts);
}

#[test]
fn more_sidecars_than_ports_are_a_fault() {
    let file = format!("no_envoy = true\nports {{ sidecar_max_port = 21000 }}\n{WEB}\n{API}");
    assert_faults(&faults(&file), &["@/c.hcl:4: no port from 21000 to 21000 is free"]);
}

#[test]
fn a_sidecar_port_of_zero_turns_automatic_ports_off() {
    let with_port = WEB.replace("sidecar_service {}", "sidecar_service { port = 20000 }");
    for ports in ["sidecar_min_port = 0", "sidecar_max_port = 0", "sidecar_min_port = 0, sidecar_max_port = 0"] {
        assert!(dev("", &format!("ports {{ {ports} }}\n{with_port}")).sidecar_ports.is_empty());
        let faults = faults(&format!("ports {{ {ports} }}\n{WEB}"));
        assert_faults(&faults, &["@/c.hcl:2: a sidecar needs a port of its own"]);
    }
}

#[test]
fn https_that_counted_on_auto_encrypt_is_told_so() {
    let blames_it = |tls: bool| {
        faults(&format!("auto_encrypt {{ tls = {tls} }}\nports {{ https = 8501 }}"))[0].contains("`auto_encrypt.tls`")
    };
    assert_eq!([true, false].map(blames_it), [true, false]);
}
