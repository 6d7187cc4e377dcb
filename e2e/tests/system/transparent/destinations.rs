//! Addresses outside the mesh, which a transparent proxy sends to a terminating gateway.

use std::io::ErrorKind;
use std::net::SocketAddr;

use legation_e2e::{App, Http, Service, ask, connect_tls, eventually, eventually_eq, is_denied, port, sandboxed};
use serde_json::json;

use super::{APPLICATION, ROUTER, redirect};
use crate::gateways::{assert_accepted_everything, example};

#[test]
#[ignore = "needs root and nftables: e2e/run --all"]
fn a_destination_is_reached_by_its_own_address_or_its_hostname() {
    sandboxed(|sandbox| {
        let cluster = sandbox.cluster(1);
        let gateway =
            sandbox.host(cluster.proxy("gateway", "hcl", |_| example("terminating-gateway/gateway.hcl"))).start();
        let launch = sandbox.host(Service::new("web-1").launch(&cluster));
        let web = sandbox.on("web-1", 0, || Service::new("web-1").spawn(launch));
        web.dataplane.wait_ready();
        let root = web.root();
        let [listed, other] = [7000, 7001].map(|port| SocketAddr::from((ROUTER, port)));
        let _apps = [App::start("listed", listed), App::start("other", other)];
        let _named = sandbox.on("gateway", 0, || App::start("named", ([127, 0, 0, 1], port::APP).into()));
        for entry in [
            json!({"Kind": "proxy-defaults", "Name": "global", "Mode": "transparent"}),
            json!({"Kind": "mesh", "TransparentProxy": {"MeshDestinationsOnly": true}}),
            json!({"Kind": "service-defaults", "Name": "db", "Destination": {"Addresses": [listed.ip()], "Port": 7000}}),
            json!({"Kind": "service-defaults", "Name": "site", "Protocol": "http", "Destination": {"Addresses": ["localhost"], "Port": port::APP}}),
            json!({"Kind": "terminating-gateway", "Name": "egress", "Services": [{"Name": "db"}, {"Name": "site"}]}),
        ] {
            web.dataplane.http().put("/v1/config", entry).ok();
        }
        let flags = "-proxy-id web-1-sidecar-proxy -proxy-uid 0 -exclude-inbound-port 8500 -exclude-inbound-port 19000";
        redirect(&cluster.site, "web-1", &format!("-http-addr {} {flags}", web.dataplane.at(port::HTTP))).ok();

        eventually_eq("who answers", || sandbox.on("web-1", APPLICATION, || ask(listed)), Some("listed".to_owned()));
        assert!(sandbox.on("web-1", APPLICATION, || is_denied(other)));
        let for_host = |host| {
            let client = Http::new((ROUTER, port::APP).into()).with_header("host", host);
            sandbox.on("web-1", APPLICATION, || client.try_send("GET", "/", "").map(|it| (it.status, it.text())).ok())
        };
        eventually_eq("who answers for the hostname", || for_host("localhost:8080"), Some((200, "named\n".to_owned())));
        assert_eq!(for_host("elsewhere").unwrap().0, 404);

        // TLS to another host on that port is not taken for HTTP, which would be answered with a 400.
        let tls = sandbox.on("web-1", APPLICATION, || connect_tls((ROUTER, port::APP).into(), &root, None).map(drop));
        assert!(matches!(tls.unwrap_err().kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset));

        web.set_intentions("db", &[("web", "deny")]);
        eventually("it is denied", || sandbox.on("web-1", APPLICATION, || is_denied(listed)));
        assert_accepted_everything([&gateway, &web.dataplane]);
    });
}
