//! DNS behind real resolvers.

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::RecordType::{A, AAAA, PTR, SRV};
use legation_e2e::{Cluster, Launch, Node, eventually, eventually_eq, port, unbound};
use serde_json::json;

/// A dataplane whose NXDOMAIN is cached for longer than any test, so that a wrong one on the way down would show.
fn populated(cluster: &Cluster) -> Node {
    let file = cluster.site.write("dns.hcl", "dns_config { soa { min_ttl = 3600 } }");
    let edge = cluster.dataplane().flag("--config-file", file).start();
    let service = json!({"Service": "web", "Port": 80, "Tags": ["v1.2.3", "blue"], "Address": "127.0.1.2"});
    let body = json!({"Node": "one.rack.east", "Address": "127.0.1.1", "Service": service});
    edge.http().put("/v1/catalog/register", body).ok();
    let query = json!({"Name": "eu.main", "Service": {"Service": "web"}});
    edge.http().send("POST", "/v1/query", query.to_string()).ok();
    edge
}

fn assert_resolves_through(resolver: &Node) {
    let dns = resolver.dns();
    eventually("the resolver answers", || dns.over_tcp().query("consul", A).is_ok());
    let location = "1 1 80 7f000102.addr.dc1.consul.";
    for (name, kind, answer) in [
        ("v1.2.3.web.service.dc1.consul", A, "127.0.1.2"),
        ("blue.web.service.consul", A, "127.0.1.2"),
        ("_web._tcp.service.consul", SRV, location),
        ("_web._blue.service.dc1.consul", SRV, location),
        ("_web._tcp.consul", SRV, location),
        ("eu.main.query.consul", A, "127.0.1.2"),
        ("7f000102.addr.dc1.consul", A, "127.0.1.2"),
        ("one.rack.east.node.consul", A, "127.0.1.1"),
        ("1.1.0.127.in-addr.arpa", PTR, "one.rack.east.node.dc1.consul."),
        ("2.1.0.127.in-addr.arpa", PTR, "web.service.dc1.consul."),
    ] {
        // Clients ask for both families, and the answer for one must not hide the other.
        let other = || dns.query(name, AAAA).unwrap().response_code;
        eventually_eq(&format!("the code for {name}"), other, ResponseCode::NoError);
        eventually_eq(name, || dns.answers(name, kind), [answer]);
    }
    for name in ["v9.2.3.web.service.consul", "two.rack.east.node.consul", "db.service.consul"] {
        eventually_eq(name, || dns.query(name, A).unwrap().response_code, ResponseCode::NXDomain);
    }
}

#[test]
#[ignore = "needs unbound: e2e/run --all"]
fn unbound_finds_every_name_label_by_label() {
    let cluster = Cluster::start(1);
    let edge = populated(&cluster);
    let launch = Launch::new(&cluster.site, "unbound", unbound());
    let (own, dataplane) = (launch.ip(), format!("{}@{}", edge.ip(), port::DNS));
    // Even the root is sent to the dataplane, so that nothing leaves the machine.
    let stubs =
        ["consul.", "127.in-addr.arpa."].map(|zone| format!("stub-zone:\n name: {zone}\n stub-addr: {dataplane}"));
    let config = format!(
        r#"server:
            interface: {own}@{port}
            outgoing-interface: {own}
            do-ip6: no
            do-not-query-localhost: no
            username: ""
            chroot: ""
            directory: ""
            pidfile: ""
            use-syslog: no
            module-config: iterator
            qname-minimisation: yes
            qname-minimisation-strict: yes
            harden-below-nxdomain: yes
            local-zone: 127.in-addr.arpa. nodefault
        {stubs}
        forward-zone:
            name: .
            forward-addr: {dataplane}
        "#,
        port = port::DNS,
        stubs = stubs.join("\n"),
    );
    assert_resolves_through(&launch.args(["-d"]).flag("-c", cluster.site.write("unbound.conf", config)).spawn());
}

#[test]
#[ignore = "needs dnsmasq: e2e/run --all"]
fn dnsmasq_forwards_every_name() {
    let cluster = Cluster::start(1);
    let edge = populated(&cluster);
    let launch = Launch::new(&cluster.site, "dnsmasq", "dnsmasq");
    let dataplane = format!("{}#{}", edge.ip(), port::DNS);
    let settings = [
        format!("--listen-address={}", launch.ip()),
        format!("--port={}", port::DNS),
        format!("--server=/consul/{dataplane}"),
        format!("--rev-server=127.0.0.0/8,{dataplane}"),
    ];
    let alone = ["--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--bind-interfaces"];
    assert_resolves_through(&launch.args(alone).args(settings).spawn());
}
