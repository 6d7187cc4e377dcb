//! JWTs that intentions ask for.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use legation_resources::mesh::IntentionAction::{Allow, Deny};
use legation_resources::mesh::*;
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use super::web::{Client, answer};
use super::{UNDISTURBED, http_pair, permission, permitting, sources, under};
use crate::harness::eventually;
use crate::mesh::Authority;

fn key_set(secret: &str) -> String {
    json!({"keys": [{"kty": "oct", "alg": "HS256", "k": BASE64_URL_SAFE_NO_PAD.encode(secret)}]}).to_string()
}

fn sign(secret: &str, claims: &Value) -> String {
    let message =
        [&json!({"alg": "HS256"}), claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), message.as_bytes());
    format!("{message}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature))
}

fn provider(local: Option<LocalKeySet>, remote: Option<RemoteKeySet>) -> JwtProvider {
    JwtProvider {
        json_web_key_set: Some(JsonWebKeySet { local, remote }),
        clock_skew_seconds: 30,
        ..Default::default()
    }
}

fn requiring(providers: &[&str], claims: &[(&[&str], &str)]) -> Option<JwtRequirement> {
    let claim = |&(path, value): &(&[&str], &str)| RequiredClaim {
        path: path.iter().map(|&key| key.into()).collect(),
        value: value.into(),
    };
    let provider =
        |&name: &&str| RequiredProvider { name: name.into(), verify_claims: claims.iter().map(claim).collect() };
    Some(JwtRequirement { providers: providers.iter().map(provider).collect() })
}

async fn bearing(client: &Client, path: &str, jwt: &str) -> u16 {
    client.get(path, &[("authorization", &format!("Bearer {jwt}"))]).await
}

#[tokio::test]
async fn a_request_needs_a_valid_jwt_with_the_claims_from_one_of_the_providers() {
    let (mut api, web) = http_pair(&Authority::new("root")).await;
    let client = Client::open(web.upstream(0)).await;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, key_set("dex")).unwrap();
    let okta = JwtProvider {
        issuer: "okta".into(),
        audiences: vec!["api".into()],
        forwarding: Some(JwtForwarding { header_name: "x-claims".into(), pad_forward_payload_header: false }),
        cache_config: Some(JwtCache { size: 10 }),
        ..provider(Some(LocalKeySet { jwks: BASE64_STANDARD.encode(key_set("okta")), ..Default::default() }), None)
    };
    let field = || Some(JwtField { name: "pass".into() });
    let header = Some(JwtHeader { name: "x-pass".into(), value_prefix: "is ".into(), forward: true });
    let dex = JwtProvider {
        issuer: "dex".into(),
        locations: vec![
            JwtLocation { header, ..Default::default() },
            JwtLocation { query_param: field(), ..Default::default() },
            JwtLocation { cookie: field(), ..Default::default() },
        ],
        ..provider(Some(LocalKeySet { filename: file.path().to_str().unwrap().into(), ..Default::default() }), None)
    };
    api.intentions.providers = [("okta".into(), okta), ("dex".into(), dex)].into();
    let of_admins = requiring(&["Okta"], &[(&["perms", "role"], "admin")]);
    let for_admins = IntentionPermission { jwt: of_admins, ..permission(Allow, under("/admin")) };
    let sources = permitting(vec![for_admins, permission(Deny, under("/admin"))]);
    api.intentions.named = ServiceIntentions { sources, jwt: requiring(&["okta", "dex"], &[]), members: Vec::new() };
    api.publish().await;

    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let claims = |key: &str, value: Value| {
        let mut claims = json!({"iss": "okta", "aud": "api", "perms": {"role": "guest"}});
        claims[key] = value;
        claims
    };
    let guest = claims("exp", json!(now + 3600));
    let holds = async || client.get("/", &[]).await == 403 && bearing(&client, "/", &sign("okta", &guest)).await == 200;
    eventually("a JWT is needed", holds).await;
    for (path, secret, claims, status) in [
        ("/admin", "okta", guest.clone(), 403),
        ("/admin", "okta", claims("perms", json!({"role": "admin"})), 200),
        ("/admin", "dex", claims("perms", json!({"role": "admin"})), 403),
        ("/", "okta", claims("exp", json!(now - 45)), 403),
        ("/", "okta", claims("aud", json!("db")), 403),
        ("/", "okta", claims("iss", json!("dex")), 403),
        ("/", "dex", claims("iss", json!("dex")), 403),
    ] {
        assert_eq!(bearing(&client, path, &sign(secret, &claims)).await, status, "{path} {secret} {claims}");
    }
    let seen = client.seen("/", &[("authorization", &format!("Bearer {}", sign("okta", &guest)))]).await;
    let payload = format!("x-claims: {}\r\n", BASE64_URL_SAFE_NO_PAD.encode(guest.to_string()));
    assert!(seen.contains(&payload) && !seen.contains("Bearer"), "{seen}");

    let pass = sign("dex", &json!({"iss": "dex", "perms": {"role": "admin"}}));
    let seen = client.seen("/", &[("x-pass", &format!("is {pass}")), ("x-claims", "forged")]).await;
    assert!(seen.contains(&pass) && !seen.contains("forged"), "{seen}");
    assert_eq!(client.get("/", &[("cookie", &format!("pass={pass}"))]).await, 200);
    assert_eq!(client.get(&format!("/?pass={pass}"), &[]).await, 200);
    assert_eq!(client.get(&format!("/admin?pass={pass}"), &[]).await, 403);
    assert_eq!(api.envoy.stat(UNDISTURBED).await, 0);
}

/// Serves a key set, and gives the port. With a name, it speaks TLS, and also gives its certificate for that name.
async fn key_server(name: Option<&str>) -> (u16, String) {
    let made = rcgen::generate_simple_self_signed([name.unwrap_or("unused").to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
    let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = config.with_single_cert(vec![made.cert.der().clone()], key.into()).unwrap();
    let (tls, listener) = (name.map(|_| TlsAcceptor::from(Arc::new(config))), TcpListener::bind("127.0.0.1:0").await);
    let listener = listener.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let tls = tls.clone();
            tokio::spawn(async move {
                match tls {
                    Some(tls) => answer(tls.accept(socket).await.ok()?, |_| key_set("remote")).await,
                    None => answer(socket, |_| key_set("remote")).await,
                }
            });
        }
    });
    (port, made.cert.pem())
}

#[tokio::test]
async fn a_key_set_is_fetched_only_from_the_host_that_its_uri_names() {
    let (mut api, web) = http_pair(&Authority::new("root")).await;
    let (client, jwt) = (Client::open(web.upstream(0)).await, sign("remote", &json!({"iss": "remote"})));
    let (_, stranger) = key_server(Some("localhost")).await;
    for (number, (host, certified, is_trusted, status)) in (0..).zip([
        ("127.0.0.1", None, true, 200),
        ("localhost", Some("localhost"), false, 403),
        ("localhost", Some("localhost"), true, 200),
        ("localhost", Some("other"), true, 403),
        ("127.0.0.1", Some("127.0.0.1"), true, 200),
    ]) {
        let (port, own) = key_server(certified).await;
        let ca = TrustedCa { inline_string: if is_trusted { own } else { stranger.clone() }, ..Default::default() };
        let pauses = KeySetBackOff { base_interval: "0.01s".parse().ok(), max_interval: "0.02s".parse().ok() };
        let remote = RemoteKeySet {
            uri: format!("{}://{host}:{port}/keys", certified.map_or("http", |_| "https")),
            fetch_asynchronously: number % 4 == 0,
            cache_duration: "600s".parse().ok(),
            retry_policy: Some(KeySetRetryPolicy { num_retries: 1, retry_policy_back_off: Some(pauses) }),
            jwks_cluster: Some(KeySetCluster {
                discovery_type: ["STATIC", "", "LOGICAL_DNS", "STRICT_DNS", ""][number].into(),
                tls_certificates: certified.map(|_| KeySetCertificates { trusted_ca: Some(ca) }),
                ..Default::default()
            }),
            ..Default::default()
        };
        let name = format!("remote{number}");
        api.intentions.named = ServiceIntentions {
            sources: sources(&[("web", Allow)]),
            jwt: requiring(&[&name], &[]),
            members: Vec::new(),
        };
        api.intentions.providers = [(name.clone(), provider(None, Some(remote)))].into();
        api.publish().await;
        let holds = async || {
            let failures = format!("^cluster.jwks_cluster_{name}.(ssl.fail_verify|upstream_cx_connect_fail)");
            bearing(&client, "/", &jwt).await == status && (status == 200 || api.envoy.stat(&failures).await > 0)
        };
        eventually(&format!("{status} with keys from {host} as {certified:?}"), holds).await;
    }
    assert_eq!(api.envoy.stat(UNDISTURBED).await, 0);
}
