use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rcgen::{
    BasicConstraints, CertificateParams, CertificateSigningRequestParams, DnType, ExtendedKeyUsagePurpose, IsCa,
};
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::{CertificateDer, UnixTime};

use super::*;
use crate::Peer;

const CLUSTER_KEY: &str = include_str!("../../fixtures/test-only.cluster.key");
const ADDED_KEY: &str = include_str!("../../fixtures/test-only.added.cluster.key");
const SWITCHED_KEY: &str = include_str!("../../fixtures/test-only.switched.cluster.key");
const JOIN_TOKEN: &str = include_str!("../../fixtures/test-only.join.token");
const ADMIN_TOKEN: &str = include_str!("../../fixtures/test-only.admin.token");
const NODE_KEY: &[u8] = include_bytes!("../../fixtures/test-only.node.key");
const CREDENTIALS: &[u8] = include_bytes!("../../fixtures/test-only.node.credentials");
const ROTATED_CREDENTIALS: &[u8] = include_bytes!("../../fixtures/test-only.rotated.node.credentials");

#[test]
fn the_first_format_of_each_secret_is_read_and_written_unchanged() {
    let key = ClusterKey::parse(CLUSTER_KEY).unwrap();
    let (join, admin) = (JoinToken::parse(JOIN_TOKEN).unwrap(), AdminToken::parse(ADMIN_TOKEN).unwrap());
    assert_eq!(key.pin(), join.pin);
    assert_eq!(key.join_secret_hash(), join.secret.hash());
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
    assert_eq!(credentials.pin(), JoinToken::parse(JOIN_TOKEN).unwrap().pin);

    let days_after_issue = |days: u64| UNIX_EPOCH + Duration::from_secs(1_800_000_000 + days * 24 * 3600);
    let (validity, days) = (credentials.validity(), |days: u64| Duration::from_secs(days * 24 * 3600));
    assert_eq!(validity, Validity { issued_at: days_after_issue(0), expires_at: days_after_issue(365) });
    assert_eq!(validity.renew_at(days(1000)), days_after_issue(0) + days(365) / 2);
    assert_eq!(validity.renew_at(days(10)), days_after_issue(5));
}

#[test]
fn the_first_format_of_a_key_that_is_being_replaced_is_read_and_written_unchanged() {
    let [old, added, switched] = [CLUSTER_KEY, ADDED_KEY, SWITCHED_KEY].map(|text| ClusterKey::parse(text).unwrap());
    assert_eq!((added.phase(), added.pin()), (Phase::Added, old.pin()));
    assert_eq!((switched.phase(), switched.pin()), (Phase::Switched, added.newest_pin()));
    assert!(ADDED_KEY.ends_with(&added.to_text()) && SWITCHED_KEY.ends_with(&added.advanced().to_text()));
    let finished = switched.advanced();
    assert!(finished.phase() == Phase::Settled && !finished.trusts(old.pin()));
}

#[test]
fn a_node_remembers_each_retired_key_once_across_renewals_and_restarts() {
    let [plain, rotated] = [CREDENTIALS, ROTATED_CREDENTIALS].map(|bytes| NodeCredentials::from_bytes(bytes).unwrap());
    assert!(rotated.has_retired(CaPin::from_bytes(&[7; 32]).unwrap()));
    assert_eq!(plain.succeeding(&rotated).succeeding(&rotated).to_bytes(), ROTATED_CREDENTIALS);
}

#[test]
fn a_pin_reads_back_however_it_was_saved_and_nothing_else_does() {
    let pin = ClusterKey::parse(CLUSTER_KEY).unwrap().pin();
    let text = pin.to_string();
    assert_eq!(format!("\u{feff}# ours\r\n {}\r\n", text.to_uppercase()).parse(), Ok(pin));
    for wrong in ["", &text[..69], &text[7..], JOIN_TOKEN] {
        assert!(wrong.parse::<CaPin>().is_err());
    }
}

#[test]
fn a_servers_certificate_is_replaced_when_it_is_half_spent() {
    let key = Secrets::generate().cluster_key;
    let shown = |keyring: &Keyring| keyring.current().identity.cert[0].clone();
    let (lasting, spent) = (key.keyring("s1"), Keyring::new(key, "s1", Duration::ZERO));
    assert_eq!(Certificate::parse(&shown(&lasting)).unwrap().validity().lifetime(), CERTIFICATE_LIFETIME);
    assert_eq!(shown(&lasting), shown(&lasting));
    assert_ne!(shown(&spent), shown(&spent));
}

fn verify_server(pin: CaPin, chain: &[CertificateDer<'_>]) -> Result<(), rustls::Error> {
    let name = SERVER_NAME.try_into().unwrap();
    tls::Trust::Pinned(pin).verify_server_cert(&chain[0], &chain[1..], &name, &[], UnixTime::now()).map(drop)
}

#[test]
fn a_certificate_under_the_pinned_key_counts_only_for_the_key_that_the_server_holds() {
    let [old, added] = [CLUSTER_KEY, ADDED_KEY].map(|text| ClusterKey::parse(text).unwrap());
    let [stale, current] = [&old, &added].map(|key| key.keyring("s1").current().identity.cert.clone());
    assert_eq!([old.pin(), added.newest_pin()].map(|pin| verify_server(pin, &current)), [Ok(()), Ok(())]);
    assert!(verify_server(added.newest_pin(), &[&stale, &current[2..]].concat()).is_err());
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
    for key in [CLUSTER_KEY, ADDED_KEY] {
        for end in 0..key.trim_end().len() {
            assert_eq!(ClusterKey::parse(&key[..end]).unwrap_err(), SecretError::Malformed("cluster.key"));
        }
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
    let signer = format!("signer: Authority {{ key: .., pin: {} }}", cluster_key.pin());
    let rest = "spare: None, join_secret_hash: .., admin_token_hash: ..";
    assert_eq!(format!("{cluster_key:?}"), format!("ClusterKey {{ {signer}, {rest} }}"));
    assert!(format!("{join_token:?}").ends_with("secret: JoinSecret(..) }"));
    assert_eq!(format!("{admin_token:?} {:?}", NodeKey::generate()), "AdminToken(..) NodeKey(..)");
}

#[test]
fn a_signing_request_that_asks_to_be_a_server_or_a_ca_gets_a_nodes_certificate() {
    let mut greedy = CertificateParams::new([SERVER_NAME.into()]).unwrap();
    greedy.distinguished_name.push(DnType::OrganizationalUnitName, "server");
    greedy.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    greedy.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let request = greedy.serialize_request(&generate_key()).unwrap();
    let key = Secrets::generate().cluster_key;
    let asked = CertificateSigningRequestParams::from_der(request.der()).unwrap();
    let certificate = key.keyring("s1").certify_node(SERVER_NAME, &asked.public_key).certificate;

    assert!(matches!(Certificate::parse(&certificate).unwrap().peer, Peer::Node { .. }));
    let (_, parsed) = x509_parser::parse_x509_certificate(&certificate).unwrap();
    assert!(!parsed.is_ca());
    assert!(parsed.validity().not_before.to_datetime() < SystemTime::now() - Duration::from_secs(1800));
    let verdict = verify_server(key.pin(), &[certificate[..].into(), key.signer.certificate()]);
    assert!(verdict.unwrap_err().to_string().contains("server authentication"));
}
