//! `/v1/operator/raft` and `/v1/operator/autopilot`.

use legation_e2e::{Cluster, eventually, eventually_eq, port};
use serde_json::{Value, json};

#[test]
fn the_leadership_goes_to_the_server_that_is_named() {
    let cluster = Cluster::start(3);
    let dataplane = cluster.dataplane().start();
    let seats = dataplane.raft_servers();
    assert_eq!(seats.len(), 3);
    for (server, seat) in cluster.servers.iter().zip(seats) {
        assert_eq!(seat["Address"], server.at(port::LINK).to_string());
        let transfer = format!("/v1/operator/raft/transfer-leader?id={}", seat["ID"].as_str().unwrap());
        eventually(&format!("{} leads", server.name()), || {
            assert_eq!(dataplane.http().send("POST", &transfer, "").json()["Success"], true);
            cluster.wait_for_leader(&dataplane).name() == server.name()
        });
    }
    assert_eq!(dataplane.http().send("POST", "/v1/operator/raft/transfer-leader?id=nobody", "").status, 404);
}

#[test]
fn a_dead_server_shows_in_autopilots_health_and_only_a_dead_one_can_be_removed() {
    let cluster = Cluster::start(3);
    let dataplane = cluster.dataplane().start();
    let (http, victim) = (dataplane.http(), &cluster.servers[2]);
    let health = || {
        let reply = http.get("/v1/operator/autopilot/health");
        let health: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        json!([reply.status, health["Healthy"], health["FailureTolerance"]])
    };
    let remove = || http.delete(&format!("/v1/operator/raft/peer?address={}", victim.at(port::LINK)));
    eventually_eq("the health of three", health, json!([200, true, 1]));
    let refusal = remove();
    assert!(refusal.status == 409 && refusal.text().contains("stop it first"), "{}", refusal.text());

    victim.kill();
    eventually_eq("the health with one dead", health, json!([429, false, 0]));
    eventually_eq("its removal", || remove().status, 200);
    eventually_eq("the voters", || dataplane.voters(), ["server1", "server2"]);
    eventually_eq("the health of two", health, json!([200, true, 0]));
    assert_eq!(http.get("/v1/operator/autopilot/state").json()["Voters"].as_array().unwrap().len(), 2);

    victim.restart();
    eventually_eq("the voters once it is back", || dataplane.voters(), ["server1", "server2", "server3"]);
}

#[test]
fn autopilots_configuration_is_swapped_by_index_and_outlasts_a_restart() {
    const PATH: &str = "/v1/operator/autopilot/configuration";
    let cluster = Cluster::start(1);
    let dataplane = cluster.dataplane().start();
    let http = dataplane.http();
    let swap = format!("{PATH}?cas={}", http.get(PATH).json()["ModifyIndex"]);
    assert_eq!(http.put(&swap, json!({"MinQuorum": 5})).json(), true);
    assert_eq!(http.put(&swap, json!({"MinQuorum": 7})).json(), false);

    cluster.restart_servers();
    let configuration = http.get(PATH).json();
    assert_eq!((&configuration["MinQuorum"], &configuration["CleanupDeadServers"]), (&json!(5), &json!(true)));
}
