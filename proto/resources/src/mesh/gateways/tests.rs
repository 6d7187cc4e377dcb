use legation_proto::{Protocol, ResourceType};

use super::*;
use crate::mesh::{
    ApiGateway, ApiListener, IngressGateway, IngressListener, IngressService, IngressTls, InlineCertificate,
    LinkedService, TerminatingGateway,
};

fn faults<T: ResourceType>(mut entry: T) -> String {
    let mut problems = Problems::default();
    entry.mutate();
    entry.validate("gateway", &mut problems);
    problems.into_messages().join("\n")
}

fn ingress(protocol: Protocol, services: &[(&str, &[&str])]) -> IngressGateway {
    let service = |(name, hosts): &(&str, &[&str])| IngressService {
        name: (*name).into(),
        hosts: hosts.iter().map(|host| (*host).into()).collect(),
        ..Default::default()
    };
    let listener = IngressListener {
        port: 1,
        protocol: protocol.into(),
        services: services.iter().map(service).collect(),
        tls: None,
    };
    IngressGateway { listeners: vec![listener], ..Default::default() }
}

#[test]
fn an_ingress_listener_must_be_able_to_tell_its_services_apart() {
    use Protocol::{Http, Tcp};
    assert_eq!(faults(ingress(Http, &[("a", &["a.test", "A.test:80", "*.a.test"]), ("*", &[])])), "");
    for (entry, fault) in [
        (ingress(Tcp, &[("a", &[]), ("b", &[])]), "one for tcp"),
        (ingress(Tcp, &[("*", &[])]), "need a listener whose Protocol is http"),
        (ingress(Http, &[("*", &["a.test"])]), "takes no Hosts"),
        (ingress(Http, &[("a", &["a.*.test"])]), "only the first label may be *"),
        (ingress(Http, &[("a", &["a.test"]), ("b", &["A.TEST:80"])]), r#"has the host "a.test""#),
    ] {
        assert!(faults(entry.clone()).contains(fault), "{}", faults(entry));
    }
}

#[test]
fn an_ingress_leaf_names_only_the_hosts_that_are_served_with_tls() {
    let (mut entry, home) = (ingress(Protocol::Http, &[("a", &["a.test:443", "*"])]), ServiceId::new(&None, "gateway"));
    assert_eq!(entry.dns_names(&home, "dc1"), [""; 0]);
    entry.tls = Some(IngressTls { enabled: true, ..Default::default() });
    assert_eq!(entry.dns_names(&home, "dc1"), ["*.ingress.consul", "*.ingress.dc1.consul", "a.test"]);
}

#[test]
fn a_terminating_gateway_takes_no_tls_setting_that_would_have_no_effect() {
    let with = |[ca_file, cert_file, key_file, sni]: [&str; 4]| {
        let [name, ca_file, cert_file, key_file, sni] = ["a", ca_file, cert_file, key_file, sni].map(String::from);
        faults(TerminatingGateway {
            services: vec![LinkedService { name, ca_file, cert_file, key_file, sni, ..Default::default() }],
        })
    };
    assert_eq!(with(["/ca", "/cert", "/key", "a.test"]), "");
    assert!(with(["", "", "", "a.test"]).contains("needs a CAFile"));
    assert!(with(["/ca", "/cert", "", ""]).contains("both CertFile and KeyFile"));
    assert!(with(["ca.pem", "", "", ""]).contains("must be an absolute path"));
}

#[test]
fn api_listeners_share_a_port_only_by_hostname() {
    let with = |hostnames: [&str; 2], protocol: Protocol| {
        let listener = |(name, hostname): (&str, &str)| ApiListener {
            name: name.into(),
            hostname: hostname.into(),
            port: 1,
            protocol: protocol.into(),
            ..Default::default()
        };
        faults(ApiGateway { listeners: ["a", "b"].into_iter().zip(hostnames).map(listener).collect() })
    };
    assert_eq!(with(["", "*.test"], Protocol::Http), "");
    assert!(with(["a.test", "A.test"], Protocol::Http).contains("conflict on the port 1"));
    assert!(with(["", ""], Protocol::Tcp).contains("conflict on the port 1"));
}

#[test]
fn two_hostnames_share_the_narrower() {
    let shared =
        [("*", "a.test"), ("a.test", "*.test"), ("*.a.test", "*.test"), ("test", "*.test"), ("a.test", "b.test")];
    assert_eq!(
        shared.map(|(one, other)| shared_hostname(one, other)),
        [Some("a.test"), Some("a.test"), Some("*.a.test"), None, None]
    );
}

#[test]
fn a_certificate_may_be_indented_and_no_fault_quotes_its_key() {
    let [one, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["a.test".to_owned()]).unwrap());
    let (certificate, key) = (one.cert.pem(), one.signing_key.serialize_pem());
    let with = |certificate: &str, key: &str| {
        faults(InlineCertificate { certificate: certificate.into(), private_key: key.into() })
    };
    assert_eq!(with(&certificate.replace('\n', "\r\n    "), &key), "");
    assert_eq!(
        with(&certificate, &other.signing_key.serialize_pem()),
        "PrivateKey is not the key of the first Certificate"
    );
    assert_eq!(with(&certificate[..100], &key), "Certificate is not PEM, or is cut short");
    assert_eq!(with(&key, &key), "Certificate must hold only certificates");
}
