//! What a pod asks of its sidecar.

use super::*;
use crate::admin::MetricsSource;

#[test]
fn metrics_and_probes_need_the_admin_port() {
    assert!(dev("", "").admin.is_none());
    let admin = dev("--admin 127.0.0.1:1 --metrics-path /m --merge-metrics http://localhost:2/a?b", "").admin.unwrap();
    assert_eq!(admin.merged, [MetricsSource { address: at("127.0.0.1:2").unwrap(), path: "/a?b".into() }]);

    for (words, file, fault) in [
        ("", r#"probes "a" { tcp = ":1" }"#, "--admin: required"),
        ("--admin 127.0.0.1:1 --merge-metrics http://127.0.0.1:2/", "", "--metrics-path: required"),
        ("--admin 127.0.0.1:1 --metrics-path /ready", "", "--metrics-path: /ready is taken"),
        ("--admin 127.0.0.1:1 --metrics-path /m --merge-metrics https://127.0.0.1:2/", "", "--merge-metrics: expected"),
        ("--admin 0.0.0.0:1", "", "--admin: --dev stays on loopback"),
        ("--admin 127.0.0.1:1", r#"probes "a" { args = ["true"] }"#, "@/c.hcl:1: probes.a: a probe needs exactly one"),
    ] {
        assert_faults(&run(&format!("--dev {words}"), file).unwrap_err(), &[fault]);
    }
}

#[test]
fn the_name_servers_of_a_file_follow_the_other_recursors() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let text = "\u{feff}nameserver 10.0.0.1 # first\r\n;nameserver 10.0.0.9\nsearch a\nnameserver fe80::1%eth0\nNameserver\t::1";
    fs::write(&file, text).unwrap();
    let recursors = dev(&format!("--recursor 10.0.0.2 --resolv-conf {}", file.path().display()), "").dns.recursors;
    assert_eq!(recursors, ["10.0.0.2:53", "10.0.0.1:53", "[::1]:53"].map(|address| at(address).unwrap()));
}

#[test]
fn a_variable_with_no_address_is_only_a_warning() {
    let warnings = run("--dev --virtual-ip-variable WEB_SERVICE_HOST", WEB).unwrap().warnings;
    assert_faults(&[warnings[0].to_string()], &["--virtual-ip-variable: WEB_SERVICE_HOST holds no IP address"]);
}
