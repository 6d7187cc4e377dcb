use std::time::SystemTime;

use tonic::Code;

use super::*;
use crate::pki::tls;
use crate::{DialError, EnrolError, JoinToken};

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
        let channel = Dialer::new(None, None).connect_by(transport, server.address).await.unwrap();
        assert_eq!(identify(&channel, "origin").await.unwrap_err().code(), Code::Unauthenticated);
        soon(channel.closed()).await;
    };
    tokio::join!(visit(Transport::Quic), visit(Transport::Tcp));
}

#[tokio::test]
async fn a_server_of_another_cluster_is_told_from_an_unreachable_one() {
    let TestServer { address, .. } = TestServer::start();
    let dialer = Dialer::for_server(&Secrets::generate().cluster_key, "s2");
    assert_eq!(dialer.connect(address).await.unwrap_err(), DialError::OtherCluster { address });
    for transport in TRANSPORTS {
        assert_eq!(dialer.connect_by(transport, address).await.unwrap_err(), DialError::OtherCluster { address });
    }
}

#[tokio::test]
async fn a_foreign_or_expired_certificate_is_rejected_while_dialling() {
    let TestServer { address, secrets: Secrets { cluster_key, .. }, .. } = TestServer::start();
    let foreign = Dialer::new(Some(cluster_key.pin()), Some(Secrets::generate().cluster_key.server_identity("s2")));
    let (key, long_ago) = (NodeKey::generate(), SystemTime::now() - Duration::from_secs(400 * 24 * 3600));
    let certificate = cluster_key.certify_node("n1", &key.signing_request(), long_ago).unwrap();
    let expired =
        Dialer::for_node(&NodeCredentials::new(key, certificate.to_vec().into(), &cluster_key.pin()).unwrap());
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
    let connector = crate::tcp::connector(tls::client_config(None, None));
    let stream = connector.connect(tls::SERVER_NAME.try_into().unwrap(), stream).await.unwrap();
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
        let error = enrol(address, token, "n1", &NodeKey::generate()).await.unwrap_err();
        assert!(error.is_final());
        assert_eq!(error, expected);
    }
}

#[tokio::test]
async fn enrolling_with_a_server_that_is_down_is_worth_a_retry() {
    let address = vacated_address();
    let error = enrol(address, Some(&Secrets::generate().join_token), "n1", &NodeKey::generate()).await.unwrap_err();
    assert!(!error.is_final(), "{error}");
}

#[tokio::test]
async fn a_bad_node_name_is_refused() {
    let server = TestServer::start();
    for name in [String::new(), "two\nlines".into(), "n".repeat(256), "n".repeat(20_000)] {
        let error = enrol(server.address, Some(&server.secrets.join_token), &name, &NodeKey::generate()).await;
        assert!(matches!(error, Err(EnrolError::Refused { .. })), "{error:?}");
    }
}

#[tokio::test]
async fn a_development_server_enrols_without_a_token() {
    let server = TestServer::start_with(Secrets::generate(), private_address(), Admission::Open);
    let credentials = enrol(server.address, None, "n1", &NodeKey::generate()).await.unwrap();
    let channel = Dialer::for_node(&credentials).connect(server.address).await.unwrap();
    assert_eq!(identify(&channel, "node").await.unwrap(), format!("n1 {}", credentials.key().node_id()));
}

#[tokio::test]
async fn without_a_token_only_a_loopback_address_is_dialled() {
    let address = "0.0.0.0:0".parse().unwrap();
    assert_eq!(enrol(address, None, "n1", &NodeKey::generate()).await.unwrap_err(), EnrolError::TokenRequired(address));
}
