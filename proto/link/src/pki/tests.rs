use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rcgen::{BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa};
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::UnixTime;

use super::*;
use crate::Peer;

const CLUSTER_KEY: &str = include_str!("../../fixtures/test-only.cluster.key");
const JOIN_TOKEN: &str = include_str!("../../fixtures/test-only.join.token");
const ADMIN_TOKEN: &str = include_str!("../../fixtures/test-only.admin.token");
const NODE_KEY: &[u8] = include_bytes!("../../fixtures/test-only.node.key");
const CREDENTIALS: &[u8] = include_bytes!("../../fixtures/test-only.node.credentials");

#[test]
fn the_first_format_of_each_secret_is_read_and_written_unchanged() {
    let key = ClusterKey::parse(CLUSTER_KEY).unwrap();
    let (join, admin) = (JoinToken::parse(JOIN_TOKEN).unwrap(), AdminToken::parse(ADMIN_TOKEN).unwrap());
    assert_eq!(key.pin(), join.pin);
    assert!(key.accepts_join_secret(join.secret()));
    assert_eq!(key.admin_token_hash(), sha256(admin.secret().as_bytes()));
    for (fixture, text) in [(CLUSTER_KEY, key.to_text()), (JOIN_TOKEN, join.to_text()), (ADMIN_TOKEN, admin.to_text())]
    {
        assert_eq!(fixture.split_once('\n').unwrap().1, text);
    }
}

#[test]
fn the_first_format_of_a_nodes_credentials_is_read_and_written_unchanged() {
    let credentials = NodeCredentials::from_bytes(CREDENTIALS).unwrap();
    assert_eq!(credentials.to_bytes(), CREDENTIALS);
    assert_eq!(credentials.key().to_bytes(), NODE_KEY);
    assert_eq!(NodeKey::from_bytes(NODE_KEY).unwrap().node_id().to_string(), "95908934-4dfa-8ace-b8ad-0bc4bff589c4");
    assert_eq!(credentials.node_name(), "web-1");
    assert!(credentials.belongs_to(&JoinToken::parse(JOIN_TOKEN).unwrap()));
    assert!(!credentials.belongs_to(&Secrets::generate().join_token));

    let days_after_issue = |days: u64| UNIX_EPOCH + Duration::from_secs(1_800_000_000 + days * 24 * 3600);
    assert_eq!(credentials.expires_at(), days_after_issue(365));
    assert!(!credentials.is_due_for_renewal(days_after_issue(182)));
    assert!(credentials.is_due_for_renewal(days_after_issue(183)));
}

#[test]
fn a_secret_reads_the_same_however_an_editor_saved_it() {
    let clean = JoinToken::parse(JOIN_TOKEN).unwrap().to_text();
    let line = clean.trim();
    for saved in [line.into(), format!("{line}\r\n"), format!("\u{feff}{line}"), format!("\n {line} \t\n\n")] {
        assert_eq!(JoinToken::parse(&saved).unwrap().to_text(), clean);
    }
    let admin = AdminToken::parse(ADMIN_TOKEN).unwrap().secret();
    assert_eq!(AdminToken::parse(&admin.to_uppercase()).unwrap().secret(), admin);
}

#[test]
fn the_wrong_kind_of_file_is_named() {
    let error = JoinToken::parse(CLUSTER_KEY).unwrap_err();
    assert_eq!(error.to_string(), "this is the cluster's cluster.key, but its join.token is needed here");
    let wrong_kind = |wanted, found| SecretError::WrongKind { wanted, found };
    assert_eq!(ClusterKey::parse(ADMIN_TOKEN).unwrap_err(), wrong_kind("cluster.key", "admin.token"));
    assert_eq!(AdminToken::parse(JOIN_TOKEN).unwrap_err(), wrong_kind("admin.token", "join.token"));
}

#[test]
fn a_secret_that_is_cut_short_doubled_or_from_the_future_is_refused() {
    for end in 0..CLUSTER_KEY.trim_end().len() {
        assert_eq!(ClusterKey::parse(&CLUSTER_KEY[..end]).unwrap_err(), SecretError::Malformed("cluster.key"));
    }
    for end in 0..CREDENTIALS.len() {
        assert!(NodeCredentials::from_bytes(&CREDENTIALS[..end]).is_err());
    }
    assert_eq!(JoinToken::parse(&JOIN_TOKEN.repeat(2)).unwrap_err(), SecretError::Malformed("join.token"));
    let future = JOIN_TOKEN.replace(".v1.", ".v2.");
    assert_eq!(JoinToken::parse(&future).unwrap_err(), SecretError::UnknownVersion("join.token"));
}

#[test]
fn debug_output_shows_no_secret() {
    let Secrets { cluster_key, join_token, admin_token } = Secrets::generate();
    assert_eq!(format!("{cluster_key:?}"), "ClusterKey { ca_key: .., join_secret_hash: .., admin_token_hash: .. }");
    assert!(format!("{join_token:?}").ends_with("secret: .. }"));
    assert_eq!(format!("{admin_token:?} {:?}", NodeKey::generate()), "AdminToken(..) NodeKey(..)");
}

#[test]
fn a_signing_request_that_asks_to_be_a_server_or_a_ca_gets_a_nodes_certificate() {
    let mut greedy = CertificateParams::new([tls::SERVER_NAME.into()]).unwrap();
    greedy.distinguished_name.push(DnType::OrganizationalUnitName, "server");
    greedy.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    greedy.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let request = greedy.serialize_request(&generate_key()).unwrap();
    let key = Secrets::generate().cluster_key;
    let certificate = key.certify_node(tls::SERVER_NAME, request.der(), SystemTime::now()).unwrap();

    assert!(matches!(identify(std::slice::from_ref(&certificate)), Peer::Node { .. }));
    let (_, parsed) = x509_parser::parse_x509_certificate(&certificate).unwrap();
    assert!(!parsed.is_ca());
    assert!(parsed.validity().not_before.to_datetime() < SystemTime::now() - Duration::from_secs(1800));
    let (name, chain) = (tls::SERVER_NAME.try_into().unwrap(), [key.ca_certificate()]);
    let verdict = tls::PinnedCa(Some(key.pin())).verify_server_cert(&certificate, &chain, &name, &[], UnixTime::now());
    assert!(verdict.unwrap_err().to_string().contains("server authentication"));
}
