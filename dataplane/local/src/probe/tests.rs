use std::sync::Arc;

use legation_proto::Health::{Critical, Passing, Warning};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{RootCertStore, ServerConfig};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use super::*;
use crate::testing::probe;

const OUTPUT_BYTES: usize = 4096;

/// Answers as the path says: `/204`, `/302?LOCATION`, `/endless`, `/stalled` or `/silent`. The body is the request.
async fn answer(mut stream: impl AsyncRead + AsyncWrite + Unpin) -> std::io::Result<()> {
    let mut request = String::new();
    while !request.contains("\r\n\r\n") || (request.contains("Content-Length: 4") && !request.ends_with("ping")) {
        request.push(stream.read_u8().await?.into());
    }
    let target = request.split(' ').nth(1).unwrap();
    let (path, location) = target.split_once('?').unwrap_or((target, target));
    match path {
        "/silent" => {}
        "/stalled" => stream.write_all(b"HTTP/1.1 200 OK\r\n\r\nso far").await?,
        "/endless" => loop {
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        },
        _ => {
            let head =
                format!("HTTP/1.1 {} X\r\nLocation: {location}\r\nContent-Length: {}", &path[1..], request.len());
            stream.write_all(format!("{head}\r\n\r\n{request}").as_bytes()).await?;
        }
    }
    stream.read_u8().await.map(drop)
}

async fn serve(address: &str, tls: Option<TlsAcceptor>) -> String {
    let listener = TcpListener::bind((address, 0)).await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            match tls.clone() {
                Some(tls) => tokio::spawn(async move { answer(tls.accept(stream).await?).await }),
                None => tokio::spawn(answer(stream)),
            };
        }
    });
    address
}

async fn run(prober: &Prober, keys: &str) -> Verdict {
    prober.once(&probe(&format!(r#"interval = "1s" {keys}"#)), OUTPUT_BYTES, &mut docker::Runs::default()).await
}

async fn get(path: &str, keys: &str) -> Verdict {
    let address = serve("127.0.0.1", None).await;
    run(&Prober::new("127.0.0.1"), &format!(r#"http = "http://{address}{path}" {keys}"#)).await
}

const POST: &str = r#"method = "post" body = "ping" header { x-key = ["one", "two"] Host = ["web.test"] }"#;

#[tokio::test]
async fn the_http_status_decides_the_health() {
    for (path, expected) in
        [("/200", Passing), ("/204", Passing), ("/429", Warning), ("/404", Critical), ("/503", Critical)]
    {
        assert_eq!(get(path, "").await.status, expected, "{path}");
    }
}

#[tokio::test]
async fn the_method_headers_and_body_are_sent() {
    let output = get("/200", POST).await.output;
    for part in
        ["200 OK Output: POST /200 HTTP/1.1\r\n", "X-Key: one\r\nX-Key: two\r\n", "Host: web.test\r\n", "\r\n\r\nping"]
    {
        assert!(output.contains(part), "{output}");
    }
}

#[tokio::test]
async fn redirects_are_followed_as_a_browser_follows_them() {
    assert!(get("/302?/200", POST).await.output.contains("Output: GET /200"));
    assert!(get("/307?200", POST).await.output.ends_with("ping"));
    assert_eq!(get("/302?/200", "disable_redirects = true").await.status, Critical);
    assert_eq!(get("/302?/500", "accept_redirects = true").await.status, Passing);
    assert!(get("/302", "").await.output.ends_with("more than 10 redirects"));
}

#[tokio::test]
async fn headers_do_not_follow_a_redirect_to_another_host() {
    let other = serve("127.0.0.2", None).await;
    let verdict = get(&format!("/307?http://{other}/200"), POST).await;
    assert!(verdict.output.contains(&format!("Host: {other}")) && !verdict.output.contains("X-Key"), "{verdict:?}");
}

#[test]
fn headers_do_not_follow_a_redirect_out_of_tls() {
    let Target::Http(secure) = probe(&format!(r#"interval = "1s" http = "https://a/" {POST}"#)).target else {
        panic!()
    };
    let keeps_key = |location| {
        let response = ::http::Response::builder().status(307).header("location", location).body(()).unwrap();
        redirect::follow(&secure, &response.into_parts().0).unwrap().headers.contains_key("x-key")
    };
    assert_eq!(["https://a/b", "http://a/b"].map(keeps_key), [true, false]);
}

#[test]
fn a_location_is_resolved_against_the_request() {
    let base = "http://a/b/c?q".parse().unwrap();
    for (reference, expected) in [
        ("https://x/y", "https://x/y"),
        ("//x/y", "http://x/y"),
        ("/d?u=http://x", "http://a/d?u=http://x"),
        ("d", "http://a/b/d"),
        ("?r", "http://a/b/c?r"),
        ("../../d/.", "http://a/d/"),
    ] {
        assert_eq!(redirect::resolve(&base, reference).unwrap(), expected);
    }
}

#[tokio::test]
async fn a_body_that_never_ends_is_cut_and_a_head_that_never_comes_is_critical() {
    let endless = get("/endless", r#"timeout = "1h""#).await;
    assert_eq!((endless.status, endless.output.split_once("Output: ").unwrap().1.len()), (Passing, OUTPUT_BYTES));
    let (stalled, silent) = tokio::join!(get("/stalled", r#"timeout = "2s""#), get("/silent", r#"timeout = "50ms""#));
    assert!(stalled.status == Passing && stalled.output.ends_with("so far"), "{stalled:?}");
    assert!(silent.status == Critical && silent.output.ends_with("no answer within 50ms"), "{silent:?}");
}

#[tokio::test]
async fn https_needs_a_trusted_certificate_for_the_name_unless_told_not_to_verify() {
    let issued = rcgen::generate_simple_self_signed(["web.test".to_owned()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(issued.signing_key.serialize_der().into());
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let config = builder.with_no_client_auth().with_single_cert(vec![issued.cert.der().clone()], key);
    let address = serve("127.0.0.1", Some(Arc::new(config.unwrap()).into())).await;

    let (trusting, wary) = (Prober::new(""), Prober::new(""));
    let mut roots = RootCertStore::empty();
    roots.add(issued.cert.der().clone()).unwrap();
    trusting.tls.roots.set(roots.into()).unwrap();
    let status =
        async |prober, keys: &str| run(prober, &format!(r#"http = "https://{address}/200" {keys}"#)).await.status;

    assert_eq!(status(&wary, "tls_skip_verify = true").await, Passing);
    assert!(!wary.tls.roots.initialized());
    assert_eq!(status(&wary, r#"tls_server_name = "web.test""#).await, Critical);
    assert_eq!(status(&trusting, r#"tls_server_name = "web.test""#).await, Passing);
    assert_eq!(status(&trusting, "").await, Critical);
}

#[tokio::test]
async fn a_certificate_of_version_1_is_taken_when_told_not_to_verify() {
    let certificate = CertificateDer::from_pem_slice(include_bytes!("../../fixtures/tls/version-1.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_slice(include_bytes!("../../fixtures/tls/test-only.key")).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let certified = CertifiedKey::new(vec![certificate], provider.key_provider.load_private_key(key).unwrap());
    let resolver = Arc::new(SingleCertAndKey::from(certified));
    for version in rustls::ALL_VERSIONS {
        let builder = ServerConfig::builder_with_provider(provider.clone()).with_protocol_versions(&[*version]);
        let config = builder.unwrap().with_no_client_auth().with_cert_resolver(resolver.clone());
        let address = serve("127.0.0.1", Some(Arc::new(config).into())).await;
        let verdict = run(&Prober::new(""), &format!(r#"http = "https://{address}/200" tls_skip_verify = true"#)).await;
        assert_eq!(verdict.status, Passing, "{verdict:?}");
    }
}

#[tokio::test]
async fn a_tcp_check_passes_while_something_listens() {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let (prober, keys) = (Prober::new(""), format!(r#"tcp = "{}""#, socket.local_addr().unwrap()));
    assert_eq!(run(&prober, &keys).await.status, Critical);
    let _listener = socket.listen(1).unwrap();
    assert_eq!(run(&prober, &keys).await.status, Passing);
}

#[tokio::test]
async fn a_peer_that_does_not_speak_the_protocol_is_critical() {
    let (address, prober) = (serve("127.0.0.1", None).await, Prober::new(""));
    for key in ["grpc", "h2ping_use_tls = false h2ping", "h2ping", "tcp_use_tls = true tcp"] {
        let keys = format!(r#"{key} = "{address}" tls_skip_verify = true timeout = "200ms""#);
        assert_eq!(run(&prober, &keys).await.status, Critical, "{key}");
    }
}

#[tokio::test]
async fn a_script_that_cannot_start_or_is_ended_by_a_signal_is_critical_and_says_so() {
    let prober = Prober::new("");
    let absent = run(&prober, r#"args = ["/no/such/program", "hush"]"#).await;
    assert_eq!(
        absent,
        Verdict::new(Critical, "Cannot run /no/such/program: No such file or directory (os error 2)".into())
    );
    let ended = run(&prober, r#"args = ["sh", "-c", "printf 'a\\377'; kill -9 $$"]"#).await;
    assert_eq!(ended, Verdict::new(Critical, "Ended by signal 9.\na\u{fffd}".into()));
}

#[tokio::test]
async fn a_script_may_write_far_more_than_is_kept() {
    let verdict = run(&Prober::new(""), r#"args = ["sh", "-c", "yes | head -c 5000000"]"#).await;
    assert_eq!(verdict, Verdict::new(Passing, "y\n".repeat(OUTPUT_BYTES / 2)));
}
