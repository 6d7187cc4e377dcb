//! HTTPS, HTTP/2, Unix sockets and gzip, as curl uses them.

use std::fs;
use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use legation_e2e::{Cluster, Launch, PATIENCE, Site, eventually_eq, port};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use super::{Api, assert_refused};

const HTTPS_PORT: u16 = 8501;
/// The version of HTTP and the status, with the body left out.
const OUTCOME: [&str; 4] = ["--output", "/dev/null", "--write-out", "%{http_version} %{http_code}"];
/// What curl shows when it gets no response.
const FAILED: &str = "0 000";

fn curl(site: &Site, words: &str, more: &[&str]) -> String {
    let mut command = Command::new("curl");
    command.args(["--disable", "--silent", "--noproxy", "*", "--max-time", &PATIENCE.as_secs().to_string()]);
    let output = command.args(words.split(' ')).args(more).current_dir(site.path("")).output();
    String::from_utf8_lossy(&output.expect("curl is installed").stdout).into()
}

/// Writes `NAME-ca.pem`, and `NAME.pem` with `NAME.key` for the dataplane's address.
fn issue(site: &Site, name: &str, edge: &Launch) {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, name);
    let (ca, key) =
        (CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap(), KeyPair::generate().unwrap());
    let leaf = CertificateParams::new([edge.ip().to_string()]).unwrap().signed_by(&key, &ca).unwrap();
    site.write(&format!("{name}-ca.pem"), ca.pem());
    site.write(&format!("{name}.pem"), leaf.pem());
    site.write(&format!("{name}.key"), key.serialize_pem());
}

/// Serves HTTPS beside HTTP, with more settings in a file.
fn secured(settings: &str) -> Api {
    Api::start_with(|cluster, edge| {
        ["edge", "client"].into_iter().for_each(|name| issue(&cluster.site, name, &edge));
        let file = format!("cert_file = \"edge.pem\"\nkey_file = \"edge.key\"\n{settings}");
        let ip = edge.ip().to_string();
        edge.flag("--https", ip).flag("--config-file", cluster.site.write("edge.hcl", file))
    })
}

impl Api {
    fn outcome(&self, words: &str, path: &str) -> String {
        curl(&self.cluster.site, &format!("{words} http://{}{path}", self.edge.at(port::HTTP)), &OUTCOME)
    }

    fn secure_outcome(&self, words: &str) -> String {
        let url = format!("https://{}/v1/catalog/nodes", self.edge.at(HTTPS_PORT));
        curl(&self.cluster.site, &format!("--cacert edge-ca.pem {words} {url}"), &OUTCOME)
    }
}

#[test]
fn both_versions_of_http_are_spoken_with_and_without_tls() {
    let api = secured("");
    assert_eq!(api.outcome("--http2-prior-knowledge", "/v1/catalog/nodes"), "2 200");
    assert_eq!(api.outcome("--http2", "/v1/catalog/nodes"), "1.1 200");
    assert_eq!(
        ["--http2", "--http1.1", "--tls-max 1.2"].map(|words| api.secure_outcome(words)),
        ["2 200", "1.1 200", "2 200"]
    );
    let mistaken = curl(&api.cluster.site, &format!("http://{}/", api.edge.at(HTTPS_PORT)), &[]);
    assert_eq!(mistaken, "this port takes HTTPS, not HTTP");
}

#[test]
fn verifying_clients_admits_only_those_of_the_ca() {
    let api =
        secured(r#"tls { https { verify_incoming = true, ca_file = "client-ca.pem", tls_min_version = "TLSv1_3" } }"#);
    assert_eq!(api.secure_outcome("--cert client.pem --key client.key"), "2 200");
    for words in ["--http2", "--cert edge.pem --key edge.key", "--cert client.pem --key client.key --tls-max 1.2"] {
        assert_eq!(api.secure_outcome(words), FAILED, "{words}");
    }
}

#[test]
fn a_unix_socket_has_its_mode_and_displaces_only_a_dead_one() {
    let cluster = Cluster::start(0);
    let launch =
        |path: &str| cluster.dataplane().set("--http", format!("unix://{path}")).flag("--unix-socket-mode", "620");
    let banner = || curl(&cluster.site, "--unix-socket api.sock http://localhost/", &[]);
    let edge = launch("api.sock").spawn();
    eventually_eq("the banner", banner, "Legation dataplane\n");
    assert_eq!(fs::metadata(cluster.site.path("api.sock")).unwrap().permissions().mode() & 0o777, 0o620);

    launch("api.sock").run().failed_with(&["unix://api.sock", "another process is listening"]);
    let notes = cluster.site.write("notes", "kept");
    launch("notes").run().failed_with(&["unix://notes", "not a socket"]);
    assert_eq!(fs::read_to_string(notes).unwrap(), "kept");

    edge.restart();
    eventually_eq("the banner after a crash", banner, "Legation dataplane\n");
    edge.stop().ok();
    assert!(!cluster.site.path("api.sock").exists());
}

#[test]
fn large_bodies_are_compressed_for_those_who_ask() {
    let api = Api::start();
    let large = "text ".repeat(100_000);
    assert!(api.put("/v1/kv/large", &large) && api.put("/v1/kv/small", "text"));
    let asking = api.http.clone().with_header("Accept-Encoding", "gzip, compressed");
    let encoding = |path| asking.get(path).ok().header("content-encoding").map(String::from);
    assert_eq!(["/v1/kv/large", "/v1/kv/small", "/v1/snapshot"].map(encoding), [Some("gzip".into()), None, None]);
    for words in ["--compressed", "--http1.1", "--http2-prior-knowledge", "--compressed --http2-prior-knowledge"] {
        let url = format!("http://{}/v1/kv/large?raw", api.edge.at(port::HTTP));
        assert!(curl(&api.cluster.site, words, &[&url]) == large, "{words}");
    }
}

#[test]
fn a_client_over_its_limit_is_told_so_in_its_own_protocol() {
    let api =
        secured("limits { http_max_conns_per_client = 8 }\nhttp_config { response_headers { X-Site = \"north\" } }");
    assert_eq!(api.http.get("/nowhere").header("x-site"), Some("north"));
    let held = [(); 8].map(|()| TcpStream::connect(api.edge.at(port::HTTP)).unwrap());
    assert_eq!(api.outcome("--http1.1", "/"), "1.1 429");
    assert_eq!(api.secure_outcome("--http2"), "2 429");
    assert_eq!(api.outcome(&format!("--interface {}", api.cluster.site.next_ip()), "/"), "1.1 200");
    drop(held);
    eventually_eq("a request", || api.outcome("--http1.1", "/"), "1.1 200");
}

#[test]
fn a_browser_may_ask_what_a_route_takes() {
    let api = secured(r#"http_config { response_headers { Access-Control-Allow-Origin = "*" } }"#);
    let reply = api.http.send("OPTIONS", "/v1/kv/k", "").ok();
    let headers = ["allow", "access-control-allow-origin"].map(|name| reply.header(name));
    assert_eq!(headers, [Some("OPTIONS, GET, PUT, DELETE"), Some("*")]);
}

#[test]
fn a_blocked_path_and_a_write_from_elsewhere_are_forbidden() {
    let api = Api::start_with(|cluster, edge| {
        let guard = format!(r#"block_endpoints = ["/v1/session"] allow_write_http_from = ["{}/32"]"#, edge.ip());
        edge.flag("--config-file", cluster.site.write("edge.hcl", format!("http_config {{ {guard} }}")))
    });
    let put_from = |ip| api.outcome(&format!("--interface {ip} -X PUT -d {ip}"), "/v1/kv/k");
    assert_eq!([api.edge.ip(), api.cluster.site.next_ip()].map(put_from), ["1.1 200", "1.1 403"]);
    assert_eq!(api.http.get("/v1/kv/k?raw").text(), api.edge.ip().to_string());
    assert_refused(&api.http.get("/v1/session/list"), 403, "block_endpoints");
}

#[test]
fn http2_has_the_same_limits_on_size() {
    let api = Api::start();
    api.cluster.site.write("value", "x".repeat(600_000));
    api.cluster.site.write("nested", "[".repeat(100_000));
    let outcome = |words, path: &str| api.outcome(&format!("--http2-prior-knowledge -X PUT {words}"), path);
    assert_eq!(outcome("--data-binary @value", "/v1/kv/k"), "2 413");
    assert_eq!(outcome("--data-binary @value -H Content-Length:", "/v1/kv/k"), "2 413");
    assert_eq!(outcome("--data-binary @nested", "/v1/txn"), "2 400");
    assert_eq!(outcome("-d v", &format!("/v1/kv/{}", "k".repeat(40_000))), "2 414");
    assert_eq!(api.http.get("/v1/kv/?keys").text(), "[]");
}

#[test]
fn a_head_that_never_ends_is_cut_off_in_any_protocol() {
    let api = secured("");
    let frame = |kind: u8, stream: u8, payload: &[u8]| {
        [&(payload.len() as u32).to_be_bytes()[1..], &[kind, 0, 0, 0, 0, stream], payload].concat()
    };
    let (settings, headers, continuation) =
        (frame(4, 0, b""), frame(1, 1, b"\x82"), frame(9, 1, &b"\0\x01a\x01b".repeat(3000)));
    let http2 = [b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", &settings[..], &headers].concat();
    let endless = [http2.clone(), continuation.repeat(40)].concat();
    let starts: [(u16, &[u8]); 5] = [
        (port::HTTP, b""),
        (port::HTTP, b"GET / HTTP/1.1\r\nHost:"),
        (port::HTTP, &http2),
        (port::HTTP, &endless),
        (HTTPS_PORT, b"\x16\x03\x01"),
    ];
    let streams = starts.map(|(port, start)| {
        let mut stream = TcpStream::connect(api.edge.at(port)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        // The dataplane may hang up before it has all of it.
        let _ = stream.write_all(start);
        stream
    });
    for (case, mut stream) in streams.into_iter().enumerate() {
        let end = stream.read_to_end(&mut Vec::new()).err().map(|error| error.kind());
        assert!(matches!(end, None | Some(ErrorKind::ConnectionReset)), "case {case}: {end:?}");
    }
    api.http.get("/ready").ok();
}
