//! `examples/terminating-gateway`.

use std::net::{Ipv4Addr, TcpListener};

use legation_e2e::{App, Documents, answerers, eventually, eventually_eq, is_denied};

use super::*;

#[test]
fn a_terminating_gateway_leads_out_of_the_mesh_under_its_intentions() {
    let mesh = Operated::new(Cluster::secure(1));
    let (site, rules) = (&mesh.cluster.site, example("terminating-gateway/policy.hcl"));
    let gateway = mesh.with_rules(mesh.gateway("gateway", "terminating-gateway"), &rules).start();
    let web = mesh.start(Service::new("web-1").calling("legacy").calling("billing"));
    let register = |id: &str, name: &str, host: String, port: u16| {
        let service = json!({"ID": id, "Service": name, "Port": port, "Meta": {"id": id}});
        mesh.http.put("/v1/catalog/register", json!({"Node": id, "Address": host, "Service": service})).ok();
    };
    let by_ip = SocketAddr::new(site.next_ip(), port::APP);
    let by_name = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap();
    let (_one, two, billing) = (App::start("one", by_ip), App::start("two", by_name), Documents::start(site));
    register("one", "legacy", by_ip.ip().to_string(), by_ip.port());
    let secure: SocketAddr = billing.url.trim_start_matches("https://").parse().unwrap();
    register("billing", "billing", secure.ip().to_string(), secure.port());
    billing.put("/due", "42");
    mesh.apply("terminating-gateway/services.hcl");

    let legacy = web.upstream("legacy");
    let admin = EnvoyAdmin::new(gateway.at(port::ENVOY_ADMIN));
    eventually("the gateway denies", || is_denied(legacy) && admin.stat("ssl.fail_verify_san") > 0);
    mesh.allow("web", "*");
    eventually_eq("who answers", || answerers(legacy), ["one"]);
    assert_eq!(mesh.http.get("/v1/health/connect/legacy").json()[0]["Service"]["Service"], "egress");

    // It never falls back to plain text, and it takes the file once that is there.
    gateway.wait_for_log("billing-ca.pem");
    assert_eq!(answer(&Http::new(web.upstream("billing")), "/due"), "nobody");
    site.write("billing-ca.pem", &billing.certificate);
    eventually_eq("the answer over TLS", || answer(&Http::new(web.upstream("billing")), "/due"), "42");
    site.write("billing-ca.pem", shop_certificate().0);
    eventually_eq("the answer under another CA", || answer(&Http::new(web.upstream("billing")), "/due"), "nobody");

    register("two", "legacy", "localhost".into(), by_name.port());
    eventually_eq("who answers, with a hostname", || answerers(legacy), ["one", "two"]);
    mesh.write(json!({"Kind": "service-defaults", "Name": "legacy", "Protocol": "http"}));
    let subsets = json!({"named": {"Filter": "Service.Meta.id == two"}});
    mesh.write(json!({"Kind": "service-resolver", "Name": "legacy", "DefaultSubset": "named", "Subsets": subsets}));
    let permissions = json!([{"Action": "allow", "HTTP": {"PathExact": "/"}}]);
    mesh.write(json!({"Kind": "service-intentions", "Name": "legacy", "Sources": [{"Name": "web", "Permissions": permissions}]}));
    eventually_eq("the answer for another path", || answer(&Http::new(legacy), "/admin"), "403");
    eventually_eq("who answers in the subset", || answerers(legacy), ["two"]);
    assert!(two.last_request().contains("host: localhost"), "{}", two.last_request());
    assert_accepted_everything([&gateway, &web.dataplane]);
}
