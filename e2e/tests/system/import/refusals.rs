//! An import that is pointed the wrong way.

use legation_e2e::{Cluster, port};
use serde_json::json;

use super::{Move, ROOT};

#[test]
#[ignore = "needs Consul: e2e/run --all"]
fn each_mistake_is_named_before_anything_is_written() {
    let moving = Move::without_acls();
    moving.consul.put("/v1/kv/key", "v").ok();
    let consul = moving.agent.at(port::HTTP).to_string();
    moving.command("").env("CONSUL_HTTP_ADDR", &consul).run().failed_with(&[&consul, "is not a Legation dataplane"]);
    moving.command("--namespace red").run().failed_with(&["takes no --namespace"]);
    moving.command("--only keys").run().failed_with(&["keys", "kv"]);
    moving.command("--from-token-file absent").run().failed_with(&["absent"]);
    for (from, words) in [
        (moving.agent.at(1).to_string(), "Check --from."),
        (format!("ftp://{consul}"), "--from"),
        (moving.cluster.servers[0].at(port::ADMIN).to_string(), "Check --from."),
    ] {
        moving.command("").set("--from", from).run().failed_with(&["cannot read from Consul", words]);
    }
    assert_eq!(moving.legation.get("/v1/kv/key").status, 404);
}

#[test]
#[ignore = "needs Consul: e2e/run --all"]
fn acls_and_a_default_of_deny_are_listed_as_lost_where_the_servers_have_none() {
    let tokens = json!({"master": ROOT, "agent": ROOT});
    let moving = Move::start(Cluster::start(1), json!({"enabled": true, "default_policy": "deny", "tokens": tokens}));
    let looser = "cluster default-policy: it is deny in Consul, and the servers' --acl makes it allow here";
    moving.import("").lists("NotCarried", &[looser, "cluster acls: Legation's servers run with ACLs off"]);
}
