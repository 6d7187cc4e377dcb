use tempfile::TempDir;

use super::*;
use crate::http::SocketAccess;

/// A folder with `a.pem`, `a.key`, `b.pem` and `b.key`, as Notepad would save them.
fn certificates() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for name in ["a", "b"] {
        let issued = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
        for (kind, pem) in [("pem", issued.cert.pem()), ("key", issued.signing_key.serialize_pem())] {
            let saved = format!("\u{feff}{}", pem.replace('\n', "\r\n"));
            fs::write(folder.path().join(format!("{name}.{kind}")), saved).unwrap();
        }
    }
    folder
}

/// The faults, or else the warnings, of a file in which `%` is the certificates' folder.
fn remarks(words: &str, file: &str) -> Vec<String> {
    let folder = certificates();
    let path = folder.path().to_str().unwrap();
    let remarks = match run(&format!("--dev {words}").replace('%', path), &file.replace('%', path)) {
        Ok(configured) => configured.warnings.iter().map(ToString::to_string).collect(),
        Err(faults) => faults,
    };
    remarks.iter().map(|remark| remark.replace(path, "%")).collect()
}

fn texts(addresses: &[Address]) -> Vec<String> {
    addresses.iter().map(ToString::to_string).collect()
}

#[test]
fn the_api_takes_several_addresses_and_unix_sockets() {
    let file = r#"addresses { http = "127.0.0.2  unix:///run/a.sock 127.0.0.2" }"#;
    assert_eq!(texts(&dev("", file).addresses.http), ["127.0.0.2:8500", "unix:///run/a.sock"]);
    assert_eq!(texts(&dev("--http [::1]:1 --http unix://b", file).addresses.http), ["[::1]:1", "unix://b"]);
    assert_faults(&remarks("--dns unix://b", ""), &["--dns: DNS cannot be served on a Unix socket"]);
}

#[test]
fn the_most_specific_tls_key_wins() {
    let file = r#"
        ports { https = 8501 }
        cert_file = "absent"
        key_file = "%/a.key"
        verify_incoming = true
        tls {
          defaults { cert_file = "%/b.pem" }
          https { cert_file = "%/a.pem", verify_incoming = false, tls_min_version = "TLSv1_3" }
        }"#;
    assert_faults(&remarks("", file), &[]);
    assert_faults(&remarks("--tls-verify-incoming", file), &["--tls-ca-file: required"]);
    assert_faults(&remarks("--tls-verify-incoming --tls-ca-file %/b.pem", file), &[]);
}

#[test]
fn a_certificate_that_cannot_be_used_is_named() {
    let with = |certificate, key| remarks(&format!("--https 1 --tls-cert-file {certificate} --tls-key-file {key}"), "");
    assert_faults(&with("%/none", "%/a.key"), &["--tls-cert-file: cannot read %/none"]);
    assert_faults(&with("%/a.key", "%/a.key"), &["--tls-cert-file: %/a.key holds no certificate"]);
    assert_faults(&with("%/a.pem", "%/b.pem"), &["--tls-key-file: %/b.pem holds no unencrypted private key"]);
    assert_faults(
        &with("%/a.pem", "%/a.key --tls-verify-incoming --tls-ca-file %/none"),
        &["--tls-ca-file: cannot read"],
    );
    assert_faults(&with("%/a.pem", "%/b.key"), &["--tls-cert-file: the key in %/b.key cannot be used with"]);
    assert_faults(&remarks("--https 1", ""), &["--tls-cert-file: required", "--tls-key-file: required"]);
}

#[test]
fn a_certificate_without_https_gets_a_warning() {
    assert_faults(&remarks("--tls-cert-file absent", ""), &["--tls-cert-file: has no effect while HTTPS is off"]);
}

#[test]
fn sockets_headers_and_limits_take_consuls_keys() {
    let file = r#"
        unix_sockets { mode = "0660", user = "root", group = 7 }
        http_config { response_headers { "Access-Control-Allow-Origin" = "*" } }
        limits { http_max_conns_per_client = 200 }"#;
    let ApiConfig { options, socket_access, .. } = dev("", file).api;
    assert_eq!(socket_access, SocketAccess { mode: Some(0o660), user: Some(0), group: Some(7) });
    assert_eq!(options.response_headers["access-control-allow-origin"], "*");
    assert_eq!(options.connections_per_client, Some(200));
    assert_eq!(dev("--http-max-conns-per-client 0", file).api.options.connections_per_client, None);
}

#[test]
fn what_would_garble_or_expose_the_api_is_refused() {
    let file = r#"http_config {
        block_endpoints = ["v1/kv"]
        response_headers { Content-Length = 1 }
        allow_write_http_from = ["127.0.0.1"]
    }"#;
    assert_faults(
        &remarks("--unix-socket-mode 680 --unix-socket-user ro", file),
        &[
            "--unix-socket-mode: \"680\" is not a mode",
            "--unix-socket-user: \"ro\" is neither",
            "@/c.hcl:2: http_config.block_endpoints[0]: it would block nothing",
            "@/c.hcl:3: http_config.response_headers: Content-Length is set by the protocol",
            "@/c.hcl:4: http_config.allow_write_http_from[0]: \"127.0.0.1\" is not a network",
        ],
    );
}

#[test]
fn the_ui_is_on_while_the_api_is_on_loopback_unless_a_setting_says_otherwise() {
    let node = "--node a --advertise 127.0.0.1 --data-dir @ --join-token-file @/join.token --server 127.0.0.1";
    for (words, file, expected) in [
        ("", "", true),
        ("--http 127.0.0.1 --http 0.0.0.0:8510", "", false),
        ("--http 0.0.0.0 --ui", "", true),
        ("--http 0.0.0.0", "ui = true", true),
        ("", "ui = true ui_config { enabled = false }", false),
        ("--ui false", "ui_config { enabled = true }", false),
    ] {
        assert_eq!(run(&format!("{node} {words}"), file).unwrap().value.api.serves_ui, expected, "{words} {file}");
    }
    assert!(remarks("", "ui_config { dir = \"x\" }").concat().contains("ui_config.dir: has no effect"));
}
