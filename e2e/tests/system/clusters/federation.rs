//! Two datacenters whose servers reach each other directly, with ACLs on.

use std::thread;

use legation_e2e::{
    Cluster, Identity, Service, Signer, Site, answerers, connect_tls, copy_folder, eventually, port, unix_seconds,
};

use super::*;
use crate::gateways::Operated;

struct Federation {
    east: Operated,
    west: Operated,
}

fn server_of(datacenter: &str, launch: legation_e2e::Launch) -> legation_e2e::Launch {
    launch.unset("--acl").flag("--datacenter", datacenter).flag("--primary-datacenter", "east")
}

#[test]
fn datacenters_answer_for_each_other_and_a_secondary_outlives_its_primary() {
    let east = Cluster::start_named(Site::claim(), "east", 1, |launch| server_of("east", launch));
    let (site, seed) = (Site::claim(), east.servers[0].at(port::LINK).to_string());
    copy_folder(&east.site.path("secrets"), &site.path("secrets"));
    let west = Cluster::start_named(site, "west", 3, |launch| server_of("west", launch).flag("--join-wan", &seed));
    let both = Federation { east: Operated::new(east), west: Operated::new(west) };
    both.reads_and_writes_go_to_the_datacenter_that_they_name();
    both.the_primary_keeps_tokens_and_entries_for_both();
    both.a_logout_counts_everywhere();
    both.a_prepared_query_fails_over();
    both.a_secondary_signs_under_the_primarys_root_through_a_rotation();
    both.a_secondary_goes_on_without_its_primary();
}

#[test]
fn a_server_that_does_not_belong_is_told_why() {
    let east = Cluster::start_named(Site::claim(), "east", 1, |launch| server_of("east", launch));
    let stranger =
        |name| east.server(name).unset("--join").flag("--join-wan", east.servers[0].at(port::LINK).to_string());
    stranger("a").flag("--datacenter", "west").run().failed_with(&["--primary-datacenter"]);
    server_of("west", stranger("b")).flag("--acl", "off").spawn().wait_for_log("has --acl");
    server_of("west", stranger("c"))
        .set("--primary-datacenter", "north")
        .spawn()
        .wait_for_log("has --primary-datacenter");
    assert_eq!(east.dataplane().start().http().get("/v1/catalog/datacenters").json(), json!(["east"]));
}

impl Federation {
    fn reads_and_writes_go_to_the_datacenter_that_they_name(&self) {
        let (east, west) = (&self.east.http, &self.west.http);
        eventually_eq("the datacenters", || east.get("/v1/catalog/datacenters").json(), json!(["east", "west"]));
        assert_eq!(west.get("/v1/catalog/datacenters").json(), json!(["west", "east"]));
        eventually_eq("the servers", || self.east.run("members -wan").ok().matches("alive").count(), 4);
        assert_eq!(west.get("/v1/agent/self?dc=east").json()["Config"]["Datacenter"], "west");

        for value in ["one", "two", "three"] {
            east.put("/v1/kv/greeting?dc=west", value).ok();
            assert_eq!(
                [east.get("/v1/kv/greeting?raw&dc=WEST").text(), west.get("/v1/kv/greeting?raw").text()],
                [value; 2]
            );
        }
        assert_eq!(east.get("/v1/kv/greeting").status, 404);
        assert_eq!(self.east.edge.http().get("/v1/kv/greeting?dc=west").status, 403);
        assert_eq!(self.east.edge.http().put("/v1/kv/greeting?dc=west", "").status, 403);
        assert_fails(east.get("/v1/kv/greeting?dc=north"), 500, r#"No path to datacenter "north""#);
        assert_eq!(east.get("/v1/status/leader?dc=west").json(), west.get("/v1/status/leader").json());

        let index = east.get("/v1/health/service/db?dc=west").index();
        thread::scope(|scope| {
            let blocked = scope.spawn(|| east.get(&format!("/v1/health/service/db?dc=west&index={index}")).json());
            register(west, "db-1", "127.0.0.7");
            assert_eq!(blocked.join().unwrap()[0]["Node"]["Datacenter"], "west");
        });
        east.put("/v1/agent/token/dns", json!({"Token": self.east.cluster.admin_token()})).ok();
        let dns = self.east.edge.dns();
        assert_eq!([dns.a("db.service.west.consul"), dns.a("db-1.node.west.dc.consul")], [["127.0.0.7"]; 2]);
        assert_eq!(dns.srv("db.service.west.consul"), ["1 1 80 db-1.node.west.consul."]);
        assert!(dns.a("db.service.consul").is_empty() && dns.a("db.service.north.consul").is_empty());
        assert_eq!(east.get("/v1/operator/usage?global=true").json()["Usage"]["west"]["Services"], 1);
    }

    fn the_primary_keeps_tokens_and_entries_for_both(&self) {
        let (east, west) = (&self.east.http, &self.west.http);
        west.put("/v1/acl/policy", json!({"Name": "reader", "Rules": r#"key_prefix "" { policy = "read" }"#})).ok();
        let token = |http: &Http, is_local| {
            let token = http.put("/v1/acl/token", json!({"Policies": [{"Name": "reader"}], "Local": is_local})).json();
            token["SecretID"].as_str().unwrap().to_owned()
        };
        let status = |token: &str| self.west.edge.http().with_token(token).get("/v1/kv/greeting").status;
        let (everywhere, only_east, only_west) = (token(east, false), token(east, true), token(west, true));
        eventually_eq("the status with the primary's token", || status(&everywhere), 200);
        assert_eq!([status(&only_east), status(&only_west)], [403, 200]);
        assert_eq!(self.east.edge.http().with_token(&only_east).get("/v1/kv/greeting?dc=west").status, 403);

        self.west.run("operator join-token rotate --overlap 1h").ok();
        let join_tokens =
            |http: &Http| http.get("/v1/operator/join-tokens").json().to_string().matches("\"ID\"").count();
        assert_eq!(join_tokens(east), 2);
        eventually_eq("the join tokens that are copied", || join_tokens(west), 2);
        assert!(west.get("/v1/operator/cluster-key").text().contains("east1.east"));

        self.west.write(json!({"Kind": "service-defaults", "Name": "db", "Protocol": "http"}));
        assert_eq!(east.get("/v1/config/service-defaults/db").json()["Protocol"], "http");
        let index = west.get("/v1/config/service-defaults/db").json()["ModifyIndex"].clone();
        let swap =
            || west.put(&format!("/v1/config?cas={index}"), json!({"Kind": "service-defaults", "Name": "db"})).json();
        assert_eq!([swap(), swap()], [true, false]);
        east.delete("/v1/config/service-defaults/db").ok();
        eventually_eq("the copy", || west.get("/v1/config/service-defaults/db").status, 404);
        let replication = west.get("/v1/acl/replication").json();
        assert_eq!((&replication["Running"], &replication["SourceDatacenter"]), (&json!(true), &json!("east")));
    }

    fn a_logout_counts_everywhere(&self) {
        let (east, signer) = (&self.east.http, Signer::new("ES256"));
        let config = json!({"JWTValidationPubKeys": [signer.public_pem()], "JWTSupportedAlgs": ["ES256"]});
        east.put(
            "/v1/acl/auth-method",
            json!({"Name": "jwt", "Type": "jwt", "TokenLocality": "global", "Config": config}),
        )
        .ok();
        east.put("/v1/acl/binding-rule", json!({"AuthMethod": "jwt", "BindType": "policy", "BindName": "reader"})).ok();
        let login = json!({"AuthMethod": "jwt", "BearerToken": signer.sign(&json!({"exp": unix_seconds() + 600}))});
        let token = self.east.edge.http().send("POST", "/v1/acl/login", login.to_string()).json()["SecretID"].take();
        let [here, there] = [&self.east, &self.west].map(|side| side.edge.http().with_token(token.as_str().unwrap()));
        eventually_eq("the token's copy", || there.get("/v1/acl/token/self").status, 200);
        there.send("POST", "/v1/acl/logout", "").ok();
        assert_eq!(here.get("/v1/acl/token/self").status, 403);
    }

    fn a_prepared_query_fails_over(&self) {
        let east = &self.east.http;
        let service = json!({"Service": "db", "Failover": {"Datacenters": ["north", "west"]}});
        let query = json!({"Name": "any-db", "Service": service, "Token": self.east.cluster.admin_token()});
        east.send("POST", "/v1/query", query.to_string()).ok();
        let found = || {
            let found = self.east.edge.http().get("/v1/query/any-db/execute").json();
            json!([found["Datacenter"], found["Failovers"], found["Nodes"][0]["Service"]["ID"]])
        };
        assert_eq!(found(), json!(["west", 1, "db-1"]));
        assert_eq!(self.east.edge.dns().a("any-db.query.consul"), ["127.0.0.7"]);
        register(east, "db-2", "127.0.0.8");
        assert_eq!(found(), json!(["east", 0, "db-2"]));
    }

    fn a_secondary_signs_under_the_primarys_root_through_a_rotation(&self) {
        let Self { east, west } = self;
        let query = json!({"Name": "any-api", "Service": {"Service": "api", "Failover": {"NearestN": 1}}});
        east.http.send("POST", "/v1/query", query.to_string()).ok();
        let web = Service::new("web-1").calling_as("far", json!({"destination_name": "api", "datacenter": "west"}));
        let web = web.calling_as("query", json!({"destination_name": "any-api", "destination_type": "prepared_query"}));
        let (web, api) = (east.start(web), west.start(Service::new("api-1")));
        east.allow("web", "api");
        for label in ["far", "query"] {
            eventually_eq(label, || answerers(web.upstream(label)), ["api-1"]);
        }
        let shown = |root: &str| connect_tls(api.public(), root, Some(&Identity::of("web", &east.http))).map(|it| it.1);
        let before = shown(&web.root()).unwrap();
        assert!(before.spiffe_id.ends_with("/dc/west/svc/api"), "{before:?}");

        west.http.send("POST", "/v1/connect/ca/rotate", "").ok();
        let root = web.root();
        eventually("a leaf under the new root", || shown(&root).is_ok_and(|now| now.serial != before.serial));
        eventually_eq("who answers", || answerers(web.upstream("far")), ["api-1"]);
    }

    fn a_secondary_goes_on_without_its_primary(&self) {
        let (east, west, far) = (&self.east, &self.west.http, "/v1/health/service/db?dc=east&stale");
        wait_for_ids(west, far, ["db-2"]);
        east.cluster.kill_servers();
        eventually("the answer is marked as old", || west.get(far).header("age").unwrap().parse::<u64>().unwrap() > 3);
        assert_eq!(ids(west.get(far)), ["db-2"]);
        assert_fails(west.get("/v1/health/service/db?dc=east"), 500, r#"No path to datacenter "east""#);
        assert_fails(west.put("/v1/acl/policy", json!({"Name": "late"})), 500, r#"No path to datacenter "east""#);

        self.west.cluster.restart_servers();
        eventually_eq("a local write", || west.put("/v1/kv/alone", "yes").status, 200);
        assert!(west.get("/v1/agent/connect/ca/leaf/newcomer").json()["CertPEM"].is_string());
        west.get("/v1/connect/ca/configuration").ok();

        east.cluster.restart_servers();
        register(&east.http, "db-3", "127.0.0.9");
        wait_for_ids(west, far, ["db-2", "db-3"]);
        eventually_eq("the value", || east.http.get("/v1/kv/alone?raw&dc=west").text(), "yes");
    }
}
