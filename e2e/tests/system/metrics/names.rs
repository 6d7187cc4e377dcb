//! The manual and the alerts, against what the binaries serve.

use std::collections::BTreeSet;
use std::fs;

use legation_e2e::{Launch, Site, example, promtool};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use super::*;
use crate::guards::in_project;

fn names_in(text: &str) -> BTreeSet<&str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.filter(|word| word.starts_with("legation_")).collect()
}

fn authority(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
}

/// What a server and a dataplane serve once they have one of everything that expires.
fn expositions(cluster: &Cluster) -> [String; 2] {
    let edge = cluster.dataplane().start();
    let admin = edge.http().with_token(&cluster.admin_token());
    let root = CertifiedIssuer::self_signed(authority("top"), KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let chain = authority("middle").signed_by(&key, &root).unwrap().pem() + &root.pem();
    let config = json!({"Provider": "consul", "Config": {"RootCert": chain, "PrivateKey": key.serialize_pem()}});
    admin.put("/v1/connect/ca/configuration", config).ok();
    admin.get("/v1/agent/connect/ca/leaf/web").ok();
    admin.put("/v1/acl/token", json!({"ExpirationTTL": "1h"})).ok();
    admin.send("POST", "/v1/operator/join-tokens?overlap=1h", "").ok();
    [cluster.servers[0].http().get(OF_SERVER).ok().text(), admin.get(OF_DATAPLANE).ok().text()]
}

#[test]
fn the_manual_lists_what_is_served_and_the_alerts_use_nothing_else() {
    let served = expositions(&Cluster::secure(1)).concat();
    let [manual, rules] =
        ["docs/metrics.md", "examples/alerts/rules.yml"].map(|path| fs::read_to_string(in_project(path)).unwrap());
    let (served, used) = (names_in(&served), names_in(&rules));
    assert_eq!(Vec::from_iter(served.symmetric_difference(&names_in(&manual))), [] as [&&str; 0]);
    assert!(!used.is_empty() && used.is_subset(&served), "{:?}", used.difference(&served));
}

#[test]
#[ignore = "needs promtool: e2e/run --all"]
fn every_alert_fires_when_it_should() {
    let [rules, tests] = ["alerts/rules.yml", "alerts/tests.yml"].map(example);
    Launch::new(&Site::claim(), "promtool", promtool()).args(["test", "rules"]).args([&tests]).run().ok();
    let [rules, tests] = [rules, tests].map(|path| fs::read_to_string(path).unwrap());
    let after =
        |text: &str, key| Vec::from_iter(text.lines().filter_map(|line| Some(line.split_once(key)?.1.to_owned())));
    assert_eq!(after(&rules, "- alert: "), after(&tests, "- alertname: "));
}

#[test]
#[ignore = "needs promtool: e2e/run --all"]
fn promtool_finds_no_fault_with_what_is_served() {
    let cluster = Cluster::secure(1);
    for (name, exposition) in ["server.txt", "dataplane.txt"].into_iter().zip(expositions(&cluster)) {
        cluster.site.write(name, exposition);
        let script = format!("\"$0\" check metrics <{name}");
        Launch::new(&cluster.site, &format!("check-{name}"), "sh").args(["-c", &script]).args([promtool()]).run().ok();
    }
}
