use legation_hcl::{decode_with, parse};
use serde_json::{Value as Json, json};

use super::*;

const KINDS: [&str; 13] = [
    "ServiceDefaults",
    "ProxyDefaults",
    "Mesh",
    "ServiceRouter",
    "ServiceSplitter",
    "ServiceResolver",
    "IngressGateway",
    "TerminatingGateway",
    "ApiGateway",
    "HttpRoute",
    "TcpRoute",
    "ExportedServices",
    "SamenessGroup",
];

fn shown(kind: &str, encoded: &[u8]) -> Json {
    serde_json::to_value(show(&format!("mesh.v1.{kind}"), encoded)).unwrap()
}

/// What is shown of a text that has been read.
fn echo(kind: &str, text: &str) -> Result<Json, String> {
    let value = parse("file", text.as_bytes()).unwrap();
    let read = decode_with(&value, |input| input.fields(|fields| read(&format!("mesh.v1.{kind}"), fields)));
    read.map(|read| shown(kind, &read.value)).map_err(|faults| faults.to_string())
}

#[test]
fn every_field_reads_back_what_it_shows() {
    for kind in KINDS {
        // A free value's specimen is null, which is read as no value.
        let full = shown(kind, &specimen(&format!("mesh.v1.{kind}"), "key")).to_string().replace("null", "1");
        assert_eq!(echo(kind, &full), Ok(serde_json::from_str(&full).unwrap()), "{kind}");
    }
}

#[test]
fn an_empty_entry_shows_what_consuls_does() {
    assert_eq!(
        KINDS[..4].iter().map(|kind| shown(kind, &[])).collect::<Json>(),
        json!([
            {"Protocol": "", "TransparentProxy": {}, "MeshGateway": {}, "Expose": {}},
            {"Config": null, "TransparentProxy": {}, "MeshGateway": {}, "Expose": {}, "AccessLogs": {}},
            {"TransparentProxy": {"MeshDestinationsOnly": false}},
            {"Routes": null},
        ])
    );
}

#[test]
fn blocks_in_snake_case_are_shown_with_consuls_keys_words_and_durations() {
    let resolver = r#"
        connect_timeout = 90000000000
        request_timeout = "0s"
        subsets "v1" { only_passing = true }
        subsets "v2" {}
        load_balancer {
          policy = "Ring_Hash"
          hash_policies = [{ source_ip = true }, { field = "cookie", cookie_config { ttl = "2s" } }]
        }"#;
    let policies = json!([{"SourceIP": true}, {"Field": "cookie", "CookieConfig": {"TTL": 2_000_000_000}}]);
    assert_eq!(
        echo("ServiceResolver", resolver),
        Ok(json!({
            "ConnectTimeout": "1m30s",
            "Subsets": {"v1": {"OnlyPassing": true}, "v2": {}},
            "LoadBalancer": {"Policy": "ring_hash", "HashPolicies": policies},
        }))
    );
}

#[test]
fn a_free_map_and_a_limit_of_zero_are_kept_as_written() {
    let config = json!({"keep_snake": 0, "off": false, "Nested": {"list": [1.5, "", [], {}]}});
    assert_eq!(echo("ProxyDefaults", &json!({"Config": config}).to_string()).unwrap()["Config"], config);
    let upstreams = echo("ServiceDefaults", "upstream_config { defaults { limits { max_connections = 0 } } }").unwrap();
    assert_eq!(upstreams["UpstreamConfig"]["Defaults"]["Limits"], json!({"MaxConnections": 0}));
}

#[test]
fn only_a_routes_timeouts_may_be_negative() {
    let router = echo("ServiceRouter", r#"routes { destination { request_timeout = "-1.5s", idle_timeout = -1 } }"#);
    assert_eq!(router.unwrap()["Routes"][0]["Destination"], json!({"RequestTimeout": "-1.5s", "IdleTimeout": "-1ns"}));
    assert!(echo("ServiceResolver", r#"request_timeout = "-1s""#).unwrap_err().contains("cannot be negative"));
}

#[test]
fn what_is_unknown_or_not_supported_is_refused_by_name_unless_it_is_empty() {
    let from_go = r#"{"Redirect": {"Service": "a", "Peer": ""}, "Failover": {"*": {"Policy": {"Mode": ""}}}}"#;
    assert_eq!(echo("ServiceResolver", from_go), Ok(json!({"Redirect": {"Service": "a"}, "Failover": {"*": {}}})));
    for (kind, text, fault) in [
        (
            "ProxyDefaults",
            r#"FailoverPolicy { Mode = "a" }"#,
            "FailoverPolicy: failover policies are not supported: targets are tried in the order given",
        ),
        ("ServiceDefaults", r#"ExternalSN = "a""#, "ExternalSN: unknown key; did you mean `ExternalSNI`?"),
        ("ServiceDefaults", r#"Protocol = "udp""#, r#"Protocol: "udp" is not one of: tcp, http, http2, grpc"#),
    ] {
        assert_eq!(echo(kind, text), Err(format!("file:1: {fault}")));
    }
}
