//! Calls between the partitions of one cluster.

use legation_e2e::{Cluster, EnvoyAdmin, Service, answerers, port};

use super::*;
use crate::gateways::{Operated, assert_accepted_everything, example};

#[test]
fn a_partition_calls_what_another_exports_to_it_through_that_ones_gateway() {
    let mesh = Operated::new(Cluster::secure(1));
    mesh.http.put("/v1/partition", json!({"Name": "team"})).ok();
    let rules = |names: &str| format!(r#"partition "team" {{ {names} }}"#);
    let gateway = mesh.gateway("gateway", "mesh-gateway");
    let gateway =
        mesh.with_rules(gateway, &rules(&example("mesh-gateway/policy.hcl"))).flag("--partition", "team").start();
    let own = rules(r#"service_prefix "api" { policy = "write" }"#);
    let _api = Service::new("api-1")
        .spawn(mesh.with_rules(Service::new("api-1").launch(&mesh.cluster), &own).flag("--partition", "team"));
    let api = json!({"destination_name": "api", "destination_partition": "team", "mesh_gateway": {"mode": "remote"}});
    let web = mesh.start(Service::new("web-1").calling_as("api", api));
    mesh.allow("default/default/web", "team/default/api");
    wait_for_ids(&mesh.http, "/v1/health/connect/api?partition=team&passing", ["api-1-sidecar-proxy"]);
    assert_eq!(answerers(web.upstream("api")), ["nobody"]);

    let exports = json!([{"Name": "api", "Consumers": [{"Partition": "default"}]}]);
    mesh.write(json!({"Kind": "exported-services", "Name": "team", "Partition": "team", "Services": exports}));
    eventually_eq("who answers", || answerers(web.upstream("api")), ["api-1"]);
    assert!(EnvoyAdmin::new(gateway.at(port::ENVOY_ADMIN)).stat("mesh_gateway_local.downstream_cx_total") > 0);
    mesh.http.delete("/v1/config/exported-services/team?partition=team").ok();
    eventually_eq("who answers", || answerers(web.upstream("api")), ["nobody"]);
    assert_accepted_everything([&gateway, &web.dataplane]);
}
