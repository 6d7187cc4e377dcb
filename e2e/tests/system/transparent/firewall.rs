//! The rules by themselves, with toy applications in a proxy's place.

use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use legation_e2e::{App, Connection, Dns, Launch, ask, binary, port, sandboxed};
use serde_json::json;

use super::{APPLICATION, ROUTER, redirect, run_on};

const PORTS: &str = "-proxy-uid 0 -proxy-inbound-port 21000";

#[test]
#[ignore = "needs root, nftables and iptables: e2e/run --all"]
fn each_backend_redirects_all_but_what_is_excluded_and_replaces_its_own_rules() {
    sandboxed(|sandbox| {
        let cluster = sandbox.cluster(1);
        let launch = sandbox.host(cluster.dataplane_named("edge"));
        let (site, ip) = (&cluster.site, launch.ip());
        let _edge = launch.set("--dns", format!("{ip}:53")).start();
        let (own, outside) = (|port| SocketAddr::new(ip, port), |port| SocketAddr::from((ROUTER, port)));
        let outbound = SocketAddr::from(([127, 0, 0, 1], 15001));
        let apps = [("app", own(port::APP)), ("inbound", own(port::PUBLIC)), ("outbound", outbound)];
        let _inside = sandbox.on("edge", 0, || apps.map(|(id, address)| App::start(id, address)));
        let _outside = [7000, 7001].map(|port| App::start("outside", outside(port)));
        let call = |uid, address| sandbox.on("edge", uid, || ask(address)).unwrap_or_default();
        let rules = || {
            run_on(site, "edge", "nft", "-s list ruleset").ok() + &run_on(site, "edge", "iptables", "-t nat -S").ok()
        };
        let mut earlier = Connection::open(own(port::APP)).unwrap();

        for backend in ["nftables", "iptables", "nftables"] {
            let install = |flags: &str| redirect(site, "edge", &format!("{PORTS} -backend {backend} {flags}")).ok();
            install("");
            let first = rules();
            assert_eq!(
                ["table ip legation", "LEGATION"].map(|it| first.contains(it)),
                ["nftables", "iptables"].map(|it| it == backend)
            );
            assert_eq!([call(APPLICATION, outside(7000)), call(0, outside(7000))], ["outbound", "outside"]);
            assert_eq!([ask(own(port::APP)).unwrap(), earlier.ask("/").unwrap()], ["inbound", "app"]);

            install("-exclude-inbound-port 8080 -exclude-outbound-port 7001:7005 -exclude-uid 1001");
            let callers = [(APPLICATION, 7000), (APPLICATION, 7001), (1001, 7000)];
            assert_eq!(callers.map(|(uid, port)| call(uid, outside(port))), ["outbound", "outside", "outside"]);
            assert_eq!(ask(own(port::APP)).unwrap(), "app");

            install(&format!("-exclude-outbound-cidr 10.0.0.250/28 -consul-dns-ip {ip}"));
            assert_eq!(call(APPLICATION, outside(7000)), "outside");
            for dns in [Dns::udp(outside(53)), Dns::udp(outside(53)).over_tcp()] {
                assert_eq!(sandbox.on("edge", APPLICATION, || dns.a("edge.node.consul")), [ip.to_string()]);
            }
            install("");
            assert_eq!(rules(), first);
        }

        // A virtual IP needs a route.
        run_on(site, "edge", "ip", "route delete default").ok();
        let by_file = format!("connect redirect-traffic {PORTS} -netns /run/netns/edge");
        Launch::new(site, "command", binary("dataplane")).args(by_file.split(' ')).run().ok();
        assert_eq!(call(APPLICATION, ([240, 0, 0, 1], 80).into()), "outbound");

        redirect(site, "edge", "-remove").ok();
        assert_eq!(ask(own(port::APP)).unwrap(), "app");
        assert!(
            !rules().to_lowercase().contains("legation") && !run_on(site, "edge", "ip", "route").ok().contains("240.")
        );
    });
}

#[test]
#[ignore = "needs root, nftables and iptables: e2e/run --all"]
fn ports_come_from_the_registration_and_the_defaults_and_bad_flags_change_nothing() {
    sandboxed(|sandbox| {
        let cluster = sandbox.cluster(1);
        let (edge, site) = (sandbox.host(cluster.dataplane_named("edge")).start(), &cluster.site);
        let path = json!({"Path": "/health", "LocalPathPort": 8080, "ListenerPort": 20300});
        let proxy = json!({"Config": {"bind_port": 20000}, "Expose": {"Paths": [path], "Checks": true}});
        let service = json!({"Name": "web", "Port": 8080, "Connect": {"SidecarService": {"Proxy": proxy}}});
        edge.http().put("/v1/agent/service/register", service).ok();
        let defaults = json!({"Kind": "proxy-defaults", "Name": "global", "TransparentProxy": {"OutboundListenerPort": 15009},
            "Config": {"envoy_prometheus_bind_addr": "0.0.0.0:20200"}});
        edge.http().put("/v1/config", defaults).ok();

        let run = |flags: &str| redirect(site, "edge", &format!("-http-addr {} {flags}", edge.at(port::HTTP)));
        let script = run("-proxy-uid 5995 -proxy-id web-sidecar-proxy -dry-run").ok();
        for part in ["20300 return", "20200 return", "21500-21755 return", "to :20000", "skuid 5995", "to :15009"] {
            assert!(script.contains(part), "{part} is missing from {script}");
        }
        assert_eq!(run("-proxy-uid 5995 -proxy-id web-sidecar-proxy -node-name edge -dry-run").ok(), script);

        for (flags, cause) in [
            ("-proxy-inbound-port 1", "--proxy-uid"),
            ("-proxy-uid 1", "--proxy-id"),
            ("-proxy-uid envoy -proxy-inbound-port 1", "envoy"),
            ("-proxy-uid 1 -proxy-id web", "not a proxy"),
            ("-proxy-uid 1 -proxy-id absent", "absent"),
            ("-proxy-uid 1 -proxy-id web -proxy-inbound-port 1", "cannot be used with"),
            ("-proxy-uid 1 -proxy-inbound-port 15001", "both 15001"),
            ("-proxy-uid 1 -proxy-inbound-port 1 -exclude-inbound-port 22;accept", "expected a port"),
            ("-proxy-uid 1 -proxy-inbound-port 1 -exclude-outbound-cidr ::1/128", "IPv4"),
            ("-proxy-uid 1 -proxy-inbound-port 1 -netns /run/netns/absent", "/run/netns/absent"),
        ] {
            run(flags).failed_with(&[cause]);
        }
        let unprivileged =
            format!("--bounding-set -net_admin {} redirect-traffic {PORTS}", binary("dataplane").display());
        run_on(site, "edge", "setpriv", &unprivileged).failed_with(&["CAP_NET_ADMIN"]);
        assert_eq!(run_on(site, "edge", "nft", "list ruleset").ok(), "");
    });
}

#[test]
#[ignore = "needs root, nftables and iptables: e2e/run --all"]
fn ipv6_can_be_closed_to_other_hosts() {
    sandboxed(|sandbox| {
        let site = &sandbox.cluster(1).site;
        let _host = sandbox.host(Launch::new(site, "edge", "true"));
        Launch::new(site, "router", "ip").args("address add fd00::1/64 dev edge nodad".split(' ')).run().ok();
        run_on(site, "edge", "ip", "address add fd00::2/64 dev eth0 nodad").ok();
        let [closed, open]: [SocketAddr; 2] = ["[fd00::2]:8080", "[fd00::2]:8081"].map(|text| text.parse().unwrap());
        let _apps = sandbox.on("edge", 0, || [closed, open].map(|address| App::start("app", address)));

        redirect(site, "edge", &format!("{PORTS} -close-ipv6 -exclude-inbound-port 8081")).ok();
        assert_eq!([ask(open).unwrap(), sandbox.on("edge", APPLICATION, || ask(closed)).unwrap()], ["app", "app"]);
        assert!(TcpStream::connect_timeout(&closed, Duration::from_secs(1)).is_err());

        assert!(redirect(site, "edge", PORTS).log.contains("IPv6 is not redirected"));
        assert_eq!(ask(closed).unwrap(), "app");
    });
}
