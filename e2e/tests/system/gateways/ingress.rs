//! `examples/ingress-gateway`.

use legation_e2e::{ask, eventually_eq};

use super::*;

#[test]
fn an_ingress_gateway_leads_callers_from_outside_into_the_mesh() {
    let mesh = Operated::new(Cluster::secure(1));
    let gateway = mesh.with_rules(mesh.gateway("gateway", "ingress-gateway"), &rules_of_entrance("ingress")).start();
    let [shop, _db, _cart] = ["shop-1", "db-1", "cart-1"].map(|id| mesh.start(Service::new(id)));
    mesh.cluster.site.write("entry.hcl", example("ingress-gateway/listeners.hcl"));
    mesh.run("config write entry.hcl").failed_with(&[r#""shop" would speak tcp"#]);
    mesh.apply("ingress-gateway/protocol.hcl");
    mesh.apply("ingress-gateway/listeners.hcl");

    let asked_for = |host| answer(&asking_for(host, gateway.at(8080)), "/");
    eventually_eq("the answer with no intention", || asked_for("shop.ingress.consul"), "403");
    mesh.allow("ingress", "*");
    eventually_eq("who answers", || asked_for("shop.ingress.consul:8080"), "shop-1");
    eventually_eq("who answers by TCP", || ask(gateway.at(5432)), Some("db-1".to_owned()));
    assert_eq!([asked_for("db.ingress.consul"), asked_for("cart.ingress.consul")], ["404"; 2]);
    mesh.write(json!({"Kind": "service-defaults", "Name": "cart", "Protocol": "http"}));
    eventually_eq("who answers for a newcomer", || asked_for("cart.ingress.dc1.consul"), "cart-1");

    mesh.cluster.site.write("roots.pem", shop.root());
    for host in ["shop.example.com", "eu.shop.example.com"] {
        eventually_eq(host, || mesh.over_tls(host, gateway.at(8443)), "shop-1");
    }
    assert!(shop.app.last_request().contains("x-entered-by: ingress"), "{}", shop.app.last_request());
    assert_eq!(mesh.over_tls("other.example.com", gateway.at(8443)), "");

    let route = json!({"Match": {"HTTP": {"PathPrefix": "/cart"}}, "Destination": {"Service": "cart"}});
    mesh.cluster
        .site
        .write("router.json", json!({"Kind": "service-router", "Name": "shop", "Routes": [route]}).to_string());
    mesh.run("config write -wait router.json").ok();
    assert_eq!(answer(&asking_for("shop.ingress.consul", gateway.at(8080)), "/cart"), "cart-1");

    let links = mesh.http.get("/v1/catalog/gateway-services/ingress").json();
    let link = |it: &Value| format!("{} {} {}", it["Service"]["Name"], it["Port"], it["FromWildcard"]);
    let expected = [r#""cart" 8080 true"#, r#""db" 5432 null"#, r#""shop" 8080 true"#, r#""shop" 8443 null"#];
    assert_eq!(Vec::from_iter(links.as_array().unwrap().iter().map(link)), expected);
    assert_eq!(mesh.http.get("/v1/health/ingress/db").json()[0]["Service"]["Kind"], "ingress-gateway");
    assert_eq!(shop.dataplane.dns().a("shop.ingress.consul"), [gateway.ip().to_string()]);

    let twice = json!({"Port": 1, "Services": [{"Name": "db"}]});
    let refused =
        mesh.http.put("/v1/config", json!({"Kind": "ingress-gateway", "Name": "ingress", "Listeners": [twice, twice]}));
    assert_eq!((refused.status, refused.text().contains("two listeners have the port 1")), (400, true));
    assert_eq!(mesh.http.get("/v1/catalog/gateway-services/ingress").json(), links);
    assert_accepted_everything([&gateway]);
}
