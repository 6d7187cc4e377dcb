use std::time::SystemTime;

use tonic::Code;

use super::*;
use crate::pki::tls::{self, Trust};
use crate::pki::{Certificate, SERVER_NAME};
use crate::{CERTIFICATE_LIFETIME, DialError, EnrolError, JoinToken, Validity, Voucher, renew};

/// Credentials that were issued this many days ago.
async fn aged(server: &TestServer, days: u64) -> NodeCredentials {
    let (fresh, signer) = (server.enrol("n1").await, server.keyring.key().signer);
    let key = Certificate::parse(&fresh.certificate).unwrap().public_key().unwrap();
    let validity = Validity::starting(SystemTime::now() - Duration::from_secs(days * 24 * 3600), CERTIFICATE_LIFETIME);
    let certificate = signer.certify_node("n1", &key, validity).to_vec().into();
    NodeCredentials::new(fresh.key().clone(), certificate, &signer.pin.to_bytes()).unwrap()
}

#[tokio::test]
async fn a_half_spent_certificate_is_renewed_for_the_same_name_and_key() {
    let server = TestServer::start();
    let old = aged(&server, 183).await;
    for transport in TRANSPORTS {
        let channel = Dialer::for_node(&old).connect_by(transport, server.address).await.unwrap();
        let new = soon(renew(channel, &old)).await.unwrap();
        assert_eq!((new.node_name(), new.key().node_id()), ("n1", old.key().node_id()));
        assert!(new.validity().expires_at > old.validity().expires_at);
    }
}

#[tokio::test]
async fn a_node_cannot_renew_as_another_name_or_for_another_key() {
    let server = TestServer::start();
    let (own, voucher) = (server.enrol("n1").await, server.secrets.join_token.clone().into());
    let other_name = enrol(server.address, Some(&voucher), "n2", own.key()).await.unwrap();
    let channel = Dialer::for_node(&own).connect(server.address).await.unwrap();
    for other in [other_name, aged(&server, 183).await] {
        assert_eq!(soon(renew(channel.clone(), &other)).await.unwrap_err().code(), Code::PermissionDenied);
    }
    let stranger = Dialer::new(Trust::Any, None).connect(server.address).await.unwrap();
    assert_eq!(soon(renew(stranger, &own)).await.unwrap_err().code(), Code::Unauthenticated);
}

#[tokio::test]
async fn a_large_jwt_enrols_and_one_that_is_refused_or_too_large_is_a_final_error() {
    let server = TestServer::start();
    let with_jwt = async |jwt: String| {
        let voucher = Voucher { pin: server.keyring.pin(), proof: Proof::Login { method: "m".into(), jwt } };
        assert!(format!("{voucher:?}").ends_with(r#"Login { method: "m", .. } }"#));
        enrol(server.address, Some(&voucher), "n1", &NodeKey::generate()).await
    };
    assert_eq!(with_jwt("n1".repeat(30 << 10)).await.unwrap().node_name(), "n1");
    for (jwt, cause) in [("n2".into(), "not on the list"), ("n1".repeat(32 << 10), "65536 bytes")] {
        let error = with_jwt(jwt).await.unwrap_err();
        assert!(error.is_final() && error.to_string().contains(cause), "{error}");
    }
}

#[tokio::test]
async fn a_node_is_known_by_its_name_and_key_and_never_passes_as_a_server() {
    let server = TestServer::start();
    let credentials = server.enrol("s1,OU=server").await;
    for transport in TRANSPORTS {
        let channel = Dialer::for_node(&credentials).connect_by(transport, server.address).await.unwrap();
        assert_eq!(identify(&channel, "node").await.unwrap(), format!("s1,OU=server {}", credentials.key().node_id()));
        assert_eq!(identify(&channel, "server").await.unwrap_err().code(), Code::PermissionDenied);
    }
}

#[tokio::test]
async fn a_peer_without_a_certificate_can_only_enrol_and_is_soon_sent_away() {
    let server = TestServer::start();
    let visit = async |transport| {
        let channel = Dialer::new(Trust::Any, None).connect_by(transport, server.address).await.unwrap();
        assert_eq!(identify(&channel, "origin").await.unwrap_err().code(), Code::Unauthenticated);
        soon(channel.closed()).await;
    };
    tokio::join!(visit(Transport::Quic), visit(Transport::Tcp));
}

#[tokio::test]
async fn a_server_of_another_cluster_is_told_from_an_unreachable_one() {
    let TestServer { address, .. } = TestServer::start();
    let dialer = server_dialer(&Secrets::generate().cluster_key);
    assert_eq!(dialer.connect(address).await.unwrap_err(), DialError::OtherCluster { address });
    for transport in TRANSPORTS {
        assert_eq!(dialer.connect_by(transport, address).await.unwrap_err(), DialError::OtherCluster { address });
    }
}

#[tokio::test]
async fn a_foreign_or_expired_certificate_is_rejected_while_dialling() {
    let server = TestServer::start();
    let (address, stranger) = (server.address, Secrets::generate().cluster_key.keyring("s2"));
    let foreign = Dialer::new(Trust::Pinned(server.keyring.pin()), Some(Arc::new(stranger)));
    let expired = Dialer::for_node(&aged(&server, 400).await);
    for dialer in [foreign, expired] {
        for transport in TRANSPORTS {
            assert_eq!(dialer.connect_by(transport, address).await.unwrap_err(), DialError::Rejected { address });
        }
    }
}

#[tokio::test]
async fn a_standard_tls_client_is_offered_http2() {
    let server = TestServer::start();
    let stream = tokio::net::TcpStream::connect(server.address).await.unwrap();
    let connector = crate::tcp::connector(tls::client_config(Trust::Any, None));
    let stream = connector.connect(SERVER_NAME.try_into().unwrap(), stream).await.unwrap();
    assert_eq!(stream.get_ref().1.alpn_protocol(), Some(&b"h2"[..]));
}

#[tokio::test]
async fn each_wrong_token_is_a_final_error_that_names_the_cause() {
    let TestServer { address, secrets, .. } = TestServer::start();
    let foreign = Secrets::generate().join_token;
    let mut wrong_secret = foreign.clone();
    wrong_secret.pin = secrets.join_token.pin;
    let cases: [(Option<&JoinToken>, _); 3] = [
        (Some(&foreign), EnrolError::OtherCluster(address)),
        (Some(&wrong_secret), EnrolError::WrongToken(address)),
        (None, EnrolError::TokenRequired(address)),
    ];
    for (token, expected) in cases {
        let error =
            enrol(address, token.cloned().map(Voucher::from).as_ref(), "n1", &NodeKey::generate()).await.unwrap_err();
        assert!(error.is_final());
        assert_eq!(error, expected);
    }
}

#[tokio::test]
async fn enrolling_with_a_server_that_is_down_is_worth_a_retry() {
    let address = vacated_address();
    let error =
        enrol(address, Some(&Secrets::generate().join_token.into()), "n1", &NodeKey::generate()).await.unwrap_err();
    assert!(!error.is_final(), "{error}");
}

#[tokio::test]
async fn a_bad_node_name_is_refused() {
    let server = TestServer::start();
    for name in [String::new(), "two\nlines".into(), "n".repeat(256), "n".repeat(20_000)] {
        let error =
            enrol(server.address, Some(&server.secrets.join_token.clone().into()), &name, &NodeKey::generate()).await;
        assert!(matches!(error, Err(EnrolError::Refused { .. })), "{error:?}");
    }
}

#[tokio::test]
async fn a_development_server_enrols_without_a_token() {
    let server = TestServer::start_with(Secrets::generate(), private_address(), |_| Admission::Open);
    let credentials = enrol(server.address, None, "n1", &NodeKey::generate()).await.unwrap();
    let channel = Dialer::for_node(&credentials).connect(server.address).await.unwrap();
    assert_eq!(identify(&channel, "node").await.unwrap(), format!("n1 {}", credentials.key().node_id()));
}

#[tokio::test]
async fn without_a_token_only_a_loopback_address_is_dialled() {
    let address = "0.0.0.0:0".parse().unwrap();
    assert_eq!(enrol(address, None, "n1", &NodeKey::generate()).await.unwrap_err(), EnrolError::TokenRequired(address));
}
