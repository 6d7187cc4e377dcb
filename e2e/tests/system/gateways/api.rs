//! `examples/api-gateway`.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use legation_e2e::{Signer, ask, eventually_eq, unix_seconds};

use super::*;

const HOST: &str = "shop.example.com";

struct Shop {
    mesh: Operated,
    gateway: Node,
}

#[test]
fn an_api_gateway_serves_the_routes_that_are_bound_to_it() {
    let mesh = Operated::new(Cluster::secure(1));
    let gateway = mesh.with_rules(mesh.gateway("gateway", "api-gateway"), &rules_of_entrance("edge")).start();
    let [_shop, cart, _db] = ["shop-1", "cart-1", "db-1"].map(|id| mesh.start(Service::new(id)));
    mesh.allow("edge", "*");
    let shop = Shop { mesh, gateway };
    shop.routes_say_why_they_are_not_bound();
    shop.requests_are_matched_filtered_and_shared(&cart);
    shop.certificates_are_replaced_while_it_runs();
    shop.a_listener_may_ask_for_a_jwt();
    shop.a_closed_listener_keeps_its_hostname_from_the_others();
    assert_accepted_everything([&shop.gateway]);
}

impl Shop {
    #[track_caller]
    fn wait_for_reason(&self, entry: &str, condition: &str, expected: &str) {
        let reason = || {
            let conditions = self.mesh.http.get(&format!("/v1/config/{entry}")).json()["Status"]["Conditions"].take();
            conditions.as_array()?.iter().find(|it| it["Type"] == condition).map(|it| it["Reason"].clone())
        };
        eventually_eq(entry, reason, Some(json!(expected)));
    }

    fn plain(&self) -> Http {
        asking_for(HOST, self.gateway.at(8080))
    }

    fn routes_say_why_they_are_not_bound(&self) {
        let mesh = &self.mesh;
        mesh.apply("api-gateway/shop-route.hcl");
        self.wait_for_reason("http-route/shop", "Bound", "GatewayNotFound");
        mesh.apply("api-gateway/listeners.hcl");
        self.wait_for_reason("api-gateway/edge", "ResolvedRefs", "InvalidCertificateRef");
        self.wait_for_reason("http-route/shop", "Bound", "InvalidDiscoveryChain");
        ["shop", "cart"]
            .iter()
            .for_each(|name| mesh.write(json!({"Kind": "service-defaults", "Name": name, "Protocol": "http"})));
        self.wait_for_reason("http-route/shop", "Bound", "Bound");
        // What a client reads, it can write back.
        mesh.write(mesh.http.get("/v1/config/http-route/shop").json());

        mesh.apply("api-gateway/db-route.hcl");
        eventually_eq("who answers by TCP", || ask(self.gateway.at(5432)), Some("db-1".to_owned()));
        mesh.write(
            json!({"Kind": "tcp-route", "Name": "later", "Parents": [{"Name": "edge"}], "Services": [{"Name": "x"}]}),
        );
        self.wait_for_reason("tcp-route/later", "Bound", "RouteConflict");

        let listeners =
            json!([{"Name": "a", "Port": 1, "Protocol": "http"}, {"Name": "b", "Port": 1, "Protocol": "tcp"}]);
        let refused =
            mesh.http.put("/v1/config", json!({"Kind": "api-gateway", "Name": "edge", "Listeners": listeners}));
        assert_eq!((refused.status, refused.text().contains("conflict on the port 1")), (400, true));
    }

    fn requests_are_matched_filtered_and_shared(&self, cart: &Workload) {
        eventually_eq("who answers", || answer(&self.plain(), "/"), "shop-1");
        eventually_eq("who answers under /cart", || answer(&self.plain(), "/cart/items"), "cart-1");
        let seen = cart.app.last_request();
        assert!(seen.starts_with("GET /items ") && seen.contains("x-entered-by: edge"), "{seen}");
        let trial = self.plain().with_header("x-trial", "yes");
        assert_eq!(
            BTreeSet::from_iter((0..50).map(|_| answer(&trial, "/"))),
            ["cart-1", "shop-1"].map(String::from).into()
        );
        assert_eq!(answer(&asking_for("other.example.com", self.gateway.at(8080)), "/"), "404");
    }

    fn certificates_are_replaced_while_it_runs(&self) {
        let (mesh, site) = (&self.mesh, &self.mesh.cluster.site);
        let is_served_with = |certificate: &str| {
            site.write("roots.pem", certificate);
            eventually_eq("who answers over TLS", || mesh.over_tls(HOST, self.gateway.at(8443)), "shop-1");
        };
        mesh.apply("api-gateway/certificate.hcl");
        self.gateway.wait_for_log(r#"is closed until it has its certificates"#);
        let [first, second, third] = [(); 3].map(|()| shop_certificate());
        for (certificate, key) in [&first, &second] {
            site.write("shop.crt", certificate);
            site.write("shop.key", key);
            is_served_with(certificate);
        }
        site.write("shop.crt", "-----BEGIN CERTIFICATE-----\ncut short");
        self.gateway.wait_for_log("is not PEM, or is cut short");
        is_served_with(&second.0);

        let inline = |key: &str| json!({"Kind": "inline-certificate", "Name": "shop", "Certificate": third.0, "PrivateKey": key});
        let refused = mesh.http.put("/v1/config", inline(&first.1));
        assert_eq!((refused.status, refused.text().contains("is not the key of")), (400, true));
        mesh.write(inline(&third.1));
        let mut entry = mesh.http.get("/v1/config/api-gateway/edge").json();
        entry["Listeners"][2]["TLS"]["Certificates"][0]["Kind"] = "inline-certificate".into();
        mesh.write(entry);
        is_served_with(&third.0);
        let secret = third.1.lines().nth(1).unwrap();
        assert!(!self.gateway.log().contains(secret) && !mesh.cluster.servers[0].log().contains(secret));
    }

    fn a_listener_may_ask_for_a_jwt(&self) {
        let (mesh, signer) = (&self.mesh, Signer::new("ES256"));
        let keys = json!({"Local": {"JWKS": BASE64_STANDARD.encode(json!({"keys": [signer.jwk()]}).to_string())}});
        mesh.write(json!({"Kind": "jwt-provider", "Name": "staff", "Issuer": "us", "JSONWebKeySet": keys}));
        let mut entry = mesh.http.get("/v1/config/api-gateway/edge").json();
        let provider = json!({"Name": "staff", "VerifyClaims": [{"Path": ["role"], "Value": "clerk"}]});
        entry["Listeners"][0]["Override"] = json!({"JWT": {"Providers": [provider]}});
        mesh.write(entry);

        let bearing = |signer: &Signer, role| {
            let jwt = signer.sign(&json!({"iss": "us", "role": role, "exp": unix_seconds() + 600}));
            answer(&self.plain().with_header("authorization", &format!("Bearer {jwt}")), "/")
        };
        eventually_eq("the answer with no JWT", || answer(&self.plain(), "/"), "403");
        eventually_eq("who answers a clerk", || bearing(&signer, "clerk"), "shop-1");
        assert_eq!([bearing(&signer, "guest"), bearing(&Signer::new("ES256"), "clerk")], ["403", "403"]);
    }

    fn a_closed_listener_keeps_its_hostname_from_the_others(&self) {
        let mut entry = self.mesh.http.get("/v1/config/api-gateway/edge").json();
        let tls = json!({"Certificates": [{"Name": "absent"}]});
        let closed = json!({"Name": "closed", "Port": 8443, "Protocol": "http", "Hostname": HOST, "TLS": tls});
        entry["Listeners"].as_array_mut().unwrap().push(closed);
        self.mesh.write(entry);
        eventually_eq("who answers over TLS", || self.mesh.over_tls(HOST, self.gateway.at(8443)), "");
    }
}
