use std::time::Duration;

use legation_hcl::{Decode, decode, parse};
use legation_proto::{Proxy, Service, ServiceKind};

use super::*;
use crate::testing::read;

fn faults<T: Decode + std::fmt::Debug>(text: &str) -> String {
    decode::<T>(&parse("f", text.as_bytes()).unwrap()).unwrap_err().to_string()
}

fn check_ids(registration: &Registration) -> Vec<&str> {
    registration.checks.iter().map(CheckDefinition::id).collect()
}

fn probe(check: &CheckDefinition) -> &Probe {
    let CheckKind::Probe(probe) = &check.kind else { panic!("{check:?} is not a probe") };
    probe
}

#[test]
fn a_file_and_a_go_client_define_the_same_service() {
    let file = r#"name = "web" port = 80 tags = ["a"] check { http = "http://localhost/up" interval = "5s" }"#;
    let body = r#"{"Kind": "", "ID": "", "Name": "web", "Port": 80, "Tags": ["a"], "Meta": null, "SocketPath": "",
        "Namespace": "", "Weights": {"Passing": 0, "Warning": 0}, "Check": {}, "Locality": null,
        "Proxy": {"Mode": "", "MeshGateway": {}, "Expose": {}}, "Connect": {"Native": false},
        "Checks": [{"CheckID": "", "HTTP": "http://localhost/up", "Interval": 5000000000, "Timeout": "0s", "TTL": "",
            "Args": null, "GRPC": "", "GRPCUseTLS": false, "Header": null, "Method": "", "Status": "", "TCP": ""}]}"#;
    let decoded = decode::<ServiceDefinition>(&parse("f", body.as_bytes()).unwrap()).unwrap();
    assert_eq!((decoded.value, decoded.warnings), (read(file), vec![]));
}

#[test]
fn checks_are_numbered_unless_alone_and_a_named_one_uses_up_its_number() {
    let alone: ServiceDefinition = read(r#"name = "web" id = "w" check {} checks = [{ ttl = "1s" }]"#);
    assert_eq!(check_ids(&alone.main), ["service:w"]);
    assert_eq!(alone.main.checks[0].name, "Service 'web' check");
    let many = r#"name = "w" checks = [{ id = "own" ttl = "1s" }, { ttl = "1s" }] check { ttl = "1s" }"#;
    assert_eq!(check_ids(&read::<ServiceDefinition>(many).main), ["service:w:1", "own", "service:w:3"]);
}

#[test]
fn a_sidecar_takes_what_it_leaves_unsaid_from_its_service() {
    let text = r#"name = "web" id = "w" address = "127.0.0.2" port = 80 tags = ["a"] meta { k = "v" }
        connect { sidecar_service {} }"#;
    let sidecar = read::<ServiceDefinition>(text).sidecar.unwrap().with_port(21000);
    let proxy = Proxy {
        destination_service_name: "web".into(),
        destination_service_id: "w".into(),
        local_service_address: "127.0.0.1".into(),
        local_service_port: 80,
        ..Proxy::default()
    };
    let expected = Service {
        id: "w-sidecar-proxy".into(),
        name: "web-sidecar-proxy".into(),
        kind: ServiceKind::ConnectProxy.into(),
        address: "127.0.0.2".into(),
        port: 21000,
        tags: vec!["a".into()],
        meta: [("k".into(), "v".into())].into(),
        proxy: Some(proxy.into()),
        ..Service::default()
    };
    assert_eq!(sidecar.service, expected);
    assert_eq!(check_ids(&sidecar), ["service:w-sidecar-proxy:1", "service:w-sidecar-proxy:2"]);
    assert_eq!(sidecar.checks[1].kind, CheckKind::LocalAlias("w".into()));
}

#[test]
fn a_sidecar_has_its_services_weights_unless_it_has_its_own() {
    for (own, expected) in [("", (9, 2)), ("weights { passing = 3 warning = 0 }", (3, 0))] {
        let text =
            format!(r#"name = "w" weights {{ passing = 9 warning = 2 }} connect {{ sidecar_service {{ {own} }} }}"#);
        let weights = read::<ServiceDefinition>(&text).sidecar.unwrap().service.effective_weights();
        assert_eq!((weights.passing, weights.warning), expected);
    }
}

#[test]
fn a_sidecars_default_check_dials_where_the_proxy_listens() {
    for (keys, expected) in [
        ("", Target::OwnPort(9)),
        (r#"address = "::1""#, Target::Tcp("[::1]:9".into())),
        (r#"proxy { config { bind_address = "0.0.0.0" bind_port = "7" } }"#, Target::Tcp("127.0.0.1:7".into())),
    ] {
        let definition: ServiceDefinition = read(&format!(r#"name = "w" connect {{ sidecar_service {{ {keys} }} }}"#));
        assert_eq!(probe(&definition.sidecar.unwrap().with_port(9).checks[0]).target, expected);
    }
}

#[test]
fn what_is_not_supported_or_not_valid_in_a_service_is_refused_by_name() {
    let in_proxy = |keys: &str| format!("connect {{ sidecar_service {{ proxy {{ {keys} }} }} }}");
    for (keys, expected) in [
        (r#"kind = "mesh-gateway""#.into(), "the kind mesh-gateway needs a port"),
        (r#"kind = "api-gateway" proxy { local_service_port = 1 }"#.into(), "its proxy takes no local_service_port"),
        (r#"namespace = "a.b""#.into(), "must be 1 to 63 letters and digits, with dashes between them"),
        (r#"check { ttl = "1s" namespace = "team" }"#.into(), "another namespace or partition than it does"),
        (r#"connect { sidecar_service { namespace = "team" } }"#.into(), "or partition than its service does"),
        ("port = 70000".into(), "port: 70000 is not between 0 and 65535"),
        ("weights { passing = 0 warning = 1 }".into(), "the passing weight must be 1 to 65535"),
        (format!("tags = [{:?}]", "x".repeat(200_000)), "the service is over 131072 bytes"),
        (r#"checks = [{ id = "a" ttl = "1s" }, { id = "a" ttl = "1s" }]"#.into(), r#"two checks have the id "a""#),
        ("connect { native = true sidecar_service {} }".into(), "a proxy or a native service cannot have a sidecar"),
        ("connect { sidecar_service { connect { sidecar_service {} } } }".into(), "a sidecar cannot have a sidecar"),
        (in_proxy(r#"mode = "hidden""#), r#"proxy.mode: "hidden" is not one of: direct, transparent"#),
        (in_proxy(r#"access_logs { type = "file" }"#), "proxy: access logs of the type file need a path"),
        (in_proxy(r#"mesh_gateway { mode = "near" }"#), r#"mode: "near" is not one of: none, local, remote"#),
        (
            in_proxy(
                r#"upstreams { destination_name = "db" local_bind_port = 1 destination_peer = "p" datacenter = "d" }"#,
            ),
            "so it must be a service, with no datacenter",
        ),
        (in_proxy(r#"upstreams { destination_name = "db" }"#), "needs a local_bind_port from 1 to 65535"),
    ] {
        let found = faults::<ServiceDefinition>(&format!("name = \"web\" {keys}"));
        assert!(found.ends_with(expected) && found.lines().count() == 1, "{found}");
    }
}

#[test]
fn what_is_not_supported_or_not_valid_in_a_check_is_refused_by_name() {
    for (keys, expected) in [
        (r#"script = "true" interval = "1s""#, "script: write the program and its arguments as a list"),
        (r#"args = ["", "x"] interval = "1s""#, "args: must start with a program"),
        (r#"args = ["a\u0000"] interval = "1s""#, "args: cannot hold a NUL"),
        (r#"docker_container_id = "web" interval = "1s""#, "docker_container_id: a Docker check needs `args`"),
        (r#"docker_container_id = "a/../b" args = ["x"] interval = "1s""#, "docker_container_id: expected the name"),
        (r#"os_service = "ssh*" interval = "1s""#, "os_service: expected the name of a unit"),
        (r#"grpc = "localhost/web" interval = "1s""#, "grpc: expected a host and a port"),
        (r#"udp = ":1" h2ping = ":1" interval = "1s""#, "a check needs exactly one of"),
        (r#"ttl = "1s" output_max_size = -1"#, "output_max_size: "),
        ("", "a check needs exactly one of"),
        (r#"tcp = ":1" ttl = "1s""#, "a check needs exactly one of"),
        (r#"tcp = ":1""#, "a check of the type tcp needs an `interval`"),
        (r#"tcp = "localhost" interval = "1s""#, "tcp: expected a host and a port"),
        (r#"ttl = "1s" interval = "1s""#, "interval: a TTL or alias check has no interval"),
        ("ttl = 30", "ttl: is under 1ms"),
        (r#"ttl = "1s" status = "fine""#, r#"status: "fine" is not a status"#),
        (r#"ttl = "1s" id = "serfHealth""#, r#"the check id "serfHealth" is reserved"#),
        (r#"http = "localhost/up" interval = "1s""#, "http: expected a URL"),
        (r#"http = "http://localhost:99999" interval = "1s""#, "http: expected a URL"),
        (r#"http = "http://localhost" interval = "1s" header { a = ["b\r\nc: d"] }"#, "header: the header a has a"),
        (r#"tcp = ":1" interval = "1s" failures_before_warning = 2"#, "failures_before_warning: cannot be more"),
    ] {
        let found = faults::<CheckDefinition>(&format!("name = \"c\" {keys}"));
        assert!(found.starts_with(&format!("f:1: {expected}")), "{found}");
    }
}

#[test]
fn each_kind_has_consuls_name_default_timeout_and_use_of_tls() {
    for (keys, name, timeout) in [
        (r#""UDP": ":1""#, "udp", 10),
        (r#""TCP": ":1", "TCPUseTLS": true"#, "tcp", 10),
        (r#""GRPC": ":1/web", "GRPCUseTLS": true"#, "grpc", 10),
        (r#""H2PING": ":1", "H2PingUseTLS": false"#, "h2ping", 10),
        (r#""ScriptArgs": ["true"], "Args": null"#, "script", 30),
        (r#""Args": ["true"], "DockerContainerID": "web""#, "docker", 30),
        (r#""OSService": "getty@tty1.service""#, "os_service", 30),
    ] {
        let check: CheckDefinition = read(&format!(r#"{{"Name": "c", "Interval": "1s", {keys}}}"#));
        assert_eq!((check.kind.name(), probe(&check).timeout.as_secs()), (name, timeout));
    }
    let target = |key| crate::testing::probe(&format!(r#"{key} = ":1" interval = "1s""#)).target;
    assert!(matches!(target("h2ping"), Target::H2Ping(Endpoint { tls: Some(_), .. })));
    assert!(matches!(target("grpc"), Target::Grpc { endpoint: Endpoint { tls: None, .. }, .. }));
}

#[test]
fn a_setting_that_is_changed_or_has_no_effect_gives_a_warning() {
    let text = "name = \"c\" tcp = \":1\"\ninterval = \"10ms\"\ntoken = \"secret\"\nmethod = \"PUT\"";
    let decoded = decode::<CheckDefinition>(&parse("f", text.as_bytes()).unwrap()).unwrap();
    assert_eq!(probe(&decoded.value).interval, Duration::from_secs(1));
    assert_eq!(
        decoded.warnings.iter().map(ToString::to_string).collect::<Vec<_>>(),
        ["f:2: interval: is raised to the minimum of 1s", "f:4: method: has no effect: only HTTP checks use it",]
    );
}

#[test]
fn credentials_move_from_the_url_to_a_header_and_are_never_shown() {
    let check: CheckDefinition =
        read(r#"name = "c" http = "http://me:p%40ss@localhost:1?q=a b" interval = "1s" header { key = ["hush"] }"#);
    let Target::Http(http) = &probe(&check).target else { panic!("not HTTP") };
    assert_eq!(http.url, "http://localhost:1/?q=a%20b");
    assert_eq!(http.headers["authorization"], "Basic bWU6cEBzcw==");
    assert!(["p%40ss", "bWU6", "hush"].iter().all(|secret| !format!("{check:?}").contains(secret)));
}

#[test]
fn faults_that_span_definitions_have_their_lines() {
    let definitions: Definitions = read(
        r#"service { name = "web" check { ttl = "1s" } }
        service { name = "web" check { ttl = "1s" } }
        check { name = "service:web" ttl = "1s" }
        check { name = "c" service_id = "api" ttl = "1s" }"#,
    );
    let expected = [
        r#"f:2: the service id "web" is already used at f:1"#,
        r#"f:3: the check id "service:web" is already used at f:1"#,
        r#"f:4: the check "c" is of the service "api", which no file defines"#,
    ];
    assert_eq!(definitions.faults().to_string(), expected.join("\n"));
}

#[test]
fn a_catalog_service_may_be_a_reply_that_is_sent_back() {
    let reply = r#"{"Service": "db", "Port": 1, "Proxy": {"MeshGateway": {}}, "Connect": {"Native": true},
        "CreateIndex": 3, "ModifyIndex": 4, "ContentHash": "ab", "Datacenter": "dc1", "PeerName": ""}"#;
    let (id, name) = ("db".into(), "db".into());
    let expected = Service { id, name, port: 1, connect_native: true, modify_index: 4, ..Service::default() };
    assert_eq!(read::<CatalogService>(reply).0, expected);
}
