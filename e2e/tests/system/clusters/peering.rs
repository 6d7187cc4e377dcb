//! Two clusters that peer directly: the token, what is exported, and how it ends.

use std::thread;

use legation_e2e::{Cluster, eventually};

use super::*;
use crate::gateways::Operated;

const IMPORTED: &str = "/v1/health/service/api?peer=west";

struct Peers {
    east: Operated,
    west: Operated,
}

#[test]
fn peers_share_what_is_exported_until_one_ends_it() {
    let both = Peers { east: Operated::new(Cluster::secure(1)), west: Operated::new(Cluster::secure(3)) };
    both.a_token_works_once();
    both.only_exports_are_seen_and_they_are_followed();
    both.a_sameness_group_finds_the_first_healthy_member();
    both.the_stream_outlives_a_leader();
    both.imports_catch_up_after_a_restore();
    both.a_deletion_removes_every_import_on_both_sides();
}

#[track_caller]
pub(super) fn wait_for_state(http: &Http, peer: &str, expected: &str) {
    let state = || http.try_json(&format!("/v1/peering/{peer}")).unwrap_or_default()["State"].clone();
    eventually_eq("the peering's state", state, expected);
}

/// Has west make a token, and east spend it.
#[track_caller]
pub(super) fn establish(east: &Operated, west: &Operated) -> String {
    let token = west.run("peering generate-token -name east -meta team=shop").ok();
    east.cluster.site.write("west.token", &token);
    east.run("peering establish -name west -peering-token @west.token").ok();
    wait_for_state(&east.http, "west", "ACTIVE");
    wait_for_state(&west.http, "east", "ACTIVE");
    token
}

impl Peers {
    fn a_token_works_once(&self) {
        let Self { east, west } = self;
        let spend = |by: &Operated, name: &str, token: &str| {
            by.http.send("POST", "/v1/peering/establish", json!({"PeerName": name, "PeeringToken": token}).to_string())
        };
        let replaced = west.run("peering generate-token -name east").ok();
        wait_for_state(&west.http, "east", "PENDING");
        let token = establish(east, west);

        let north = Operated::new(Cluster::start(1));
        assert_fails(spend(&north, "west", &token), 400, "it has been used already");
        assert_fails(spend(&north, "west", &replaced), 400, "a later token has replaced it");
        assert_fails(spend(&north, "west", &token[..40]), 400, "damaged");
        assert_fails(spend(west, "self", &token), 400, "is from this cluster");
        assert_eq!(north.http.get("/v1/peerings").json(), json!([]));
        let shown = west.http.get("/v1/peering/east").json();
        assert_eq!((&shown["State"], &shown["Meta"]["team"]), (&json!("ACTIVE"), &json!("shop")));
        assert_eq!(shown["PeerID"], east.http.get("/v1/peering/west").json()["ID"]);
    }

    fn only_exports_are_seen_and_they_are_followed(&self) {
        let (east, west) = (&self.east.http, &self.west.http);
        [("api-1", "127.0.0.7"), ("secret-1", "127.0.0.8")]
            .iter()
            .for_each(|(id, address)| register(west, id, address));
        assert_eq!(east.get(IMPORTED).json(), json!([]));
        self.west.apply("peering/exports.hcl");
        wait_for_ids(east, IMPORTED, ["api-1"]);
        assert_eq!(east.get("/v1/catalog/services?peer=west").json(), json!({"api": []}));
        assert_eq!(east.get("/v1/catalog/nodes?peer=west").json()[0]["PeerName"], "west");
        assert_eq!(
            [east.get("/v1/health/service/api").json(), self.east.edge.http().get(IMPORTED).json()],
            [json!([]), json!([])]
        );
        assert_fails(
            east.put("/v1/catalog/deregister?peer=west", json!({"Node": "api-1"})),
            400,
            "?peer is for reading",
        );
        assert_eq!(
            west.get("/v1/exported-services").json(),
            json!([{"Service": "api", "Consumers": {"Peers": ["east"]}}])
        );
        assert_eq!(self.west.run("peering exported-services -name east").ok(), "api\n");
        self.a_command_adds_to_the_exports();
        assert!(
            self.east
                .run("peering read -name west")
                .ok()
                .lines()
                .any(|it| it.starts_with("Imported") && it.ends_with(" 1"))
        );

        east.put("/v1/agent/token/dns", json!({"Token": self.east.cluster.admin_token()})).ok();
        let dns = self.east.edge.dns();
        assert_eq!(dns.srv("api.service.west.peer.consul"), ["1 1 80 api-1.node.west.peer.consul."]);
        assert_eq!(dns.a("api-1.node.west.peer.consul"), ["127.0.0.7"]);

        let index = east.get(IMPORTED).index();
        thread::scope(|scope| {
            let blocked = scope.spawn(|| ids(east.get(&format!("{IMPORTED}&index={index}"))));
            register(west, "api-2", "127.0.0.9");
            assert_eq!(blocked.join().unwrap(), ["api-1", "api-2"]);
        });
        west.put("/v1/catalog/deregister", json!({"Node": "api-1"})).ok();
        wait_for_ids(east, IMPORTED, ["api-2"]);

        let query = json!({"Name": "any", "Service": {"Service": "api", "Failover": {"Targets": [{"Peer": "west"}]}}});
        east.send("POST", "/v1/query", query.to_string()).ok();
        assert_eq!(dns.a("any.query.consul"), ["127.0.0.9"]);
    }

    fn a_command_adds_to_the_exports(&self) {
        for flags in ["-name api -consumer-peers east,north", "-name db -consumer-peers north"] {
            self.west.run(&format!("services export {flags}")).ok();
        }
        let entry = self.west.http.get("/v1/config/exported-services/default").json();
        assert_eq!(entry["Services"][0]["Consumers"], json!([{"Peer": "east"}, {"Peer": "north"}]));
        let listed =
            || self.west.run("services exported-services").ok().split_whitespace().collect::<Vec<_>>().join(" ");
        let expected = "Service Namespace Peers Partitions api default east, north db default north";
        eventually_eq("the exported services", listed, expected);
    }

    fn a_sameness_group_finds_the_first_healthy_member(&self) {
        let (east, same) = (&self.east.http, "/v1/health/service/api?sameness-group=all");
        assert_fails(east.get(same), 404, r#"there is no sameness-group "all""#);
        self.east.write(
            json!({"Kind": "sameness-group", "Name": "all", "IncludeLocal": true, "Members": [{"Peer": "west"}]}),
        );
        assert_eq!(self.east.edge.dns().a("api.service.all.sg.consul"), ["127.0.0.9"]);
        let first = east.get(same);
        let index = first.index();
        assert_eq!(ids(first), ["api-2"]);
        thread::scope(|scope| {
            let blocked = scope.spawn(|| ids(east.get(&format!("{same}&index={index}"))));
            register(east, "api-0", "127.0.0.6");
            assert_eq!(blocked.join().unwrap(), ["api-0"]);
        });

        // The other way, by a group and a wildcard.
        let exports = json!([{"Name": "*", "Consumers": [{"SamenessGroup": "all"}]}]);
        self.east.write(json!({"Kind": "exported-services", "Name": "default", "Services": exports}));
        wait_for_ids(&self.west.http, "/v1/health/service/api?peer=east", ["api-0"]);
    }

    fn the_stream_outlives_a_leader(&self) {
        let west = &self.west;
        let leader = west.cluster.wait_for_leader(&west.edge);
        leader.kill();
        eventually("a write", || west.http.put("/v1/kv/any", "").status == 200);
        register(&west.http, "api-3", "127.0.0.10");
        wait_for_ids(&self.east.http, IMPORTED, ["api-2", "api-3"]);
    }

    fn imports_catch_up_after_a_restore(&self) {
        let (east, west) = (&self.east.http, &self.west.http);
        register(west, "api-4", "127.0.0.11");
        wait_for_ids(east, IMPORTED, ["api-2", "api-3", "api-4"]);
        let backup = east.get("/v1/snapshot").ok().body;
        west.put("/v1/catalog/deregister", json!({"Node": "api-4"})).ok();
        wait_for_ids(east, IMPORTED, ["api-2", "api-3"]);
        east.send("PUT", "/v1/snapshot", backup).ok();
        wait_for_ids(east, IMPORTED, ["api-2", "api-3"]);
    }

    fn a_deletion_removes_every_import_on_both_sides(&self) {
        let Self { east, west } = self;
        east.run("peering delete -name west").ok();
        assert_eq!(
            [east.http.get(IMPORTED).json(), east.http.get("/v1/catalog/nodes?peer=west").json()],
            [json!([]), json!([])]
        );
        assert_eq!(east.http.get("/v1/peering/west").status, 404);
        wait_for_state(&west.http, "east", "TERMINATED");
        assert_eq!(west.http.get("/v1/catalog/services?peer=east").json(), json!({}));

        establish(east, west);
        wait_for_ids(&east.http, IMPORTED, ["api-2", "api-3"]);
        assert!(east.run("peering list").ok().contains("ACTIVE"));
    }
}
