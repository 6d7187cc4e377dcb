//! The chart, the webhook and the controller under a real control plane, with every pod's containers in Docker.

mod admission;
mod offline;
mod resources;
mod upgrade;
mod workloads;

use std::fs;

use legation_e2e::{Http, Kubelet, Release, example, port, share_cores};
use serde_json::{Value, json};

const PREFIX: &str = "consul.hashicorp.com";

/// A cluster whose chart is running.
struct Installed<'a> {
    kubelet: &'a Kubelet,
    release: Release<'a>,
    /// With the admin token.
    api: Http,
}

/// Waits are as short as they may be without a busy machine tripping them.
fn values() -> Value {
    json!({"ui": {"enabled": true}, "server": {"reapAfter": "10s"}, "injector": {"certificateTTL": "90s"}, "controller": {"resync": "2s"}})
}

fn manifest(name: &str) -> String {
    fs::read_to_string(example("kubernetes").join(name)).unwrap()
}

/// It is one test, since an installation takes longer than anything that is then asked of it.
#[test]
#[ignore = "needs Kubernetes, Helm, Docker and root: e2e/run --all"]
fn the_chart_meshes_two_deployments_and_upgrades() {
    let _cores = share_cores();
    let kubelet = Kubelet::start();
    let release = Release::install(&kubelet, values());
    admission::an_injector_that_is_down_blocks_only_the_pods_that_want_it(&kubelet, &release);

    release.run("secrets").complete();
    let servers = release.run_servers(3);
    release.run("setup").complete();
    let injectors = [release.run_injector(), release.run_injector()];
    let (_controller, console) = (release.run("controller").ready(), release.run("console").ready());
    let cluster = Installed { kubelet: &kubelet, api: release.api(&console), release };

    assert!(console.http(port::HTTP).get("/ui/").ok().text().contains("<title>"));
    admission::namespaces_and_annotations_decide(&cluster);
    admission::no_account_has_more_rights_than_it_needs(&cluster);
    let [api, web] = workloads::a_call_is_denied_until_a_resource_allows_it(&cluster);
    workloads::the_application_has_the_api_and_dns(&web);
    workloads::a_probe_passes_the_firewall_and_decides_health(&cluster, &api);
    workloads::a_job_calls_an_upstream_at_once_and_completes(&cluster);
    resources::every_kind_becomes_an_entry(&cluster);
    resources::a_resource_holds_its_entry_until_it_is_deleted(&cluster);
    resources::a_fault_shows_in_the_status(&cluster);

    upgrade::an_upgrade_keeps_the_secrets_and_adds_gateways(&cluster);
    let _servers = upgrade::the_servers_all_come_back_at_new_addresses(&cluster, servers);
    admission::certificates_are_replaced_and_published_again(&cluster, &injectors);
    workloads::a_stopping_pod_leaves_discovery_first(&cluster, web);
    workloads::a_pod_that_vanishes_is_reaped(&cluster, api);
}
