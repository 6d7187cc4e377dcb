//! A dataplane's `--admin`, with no pod around it.

use std::net::SocketAddr;

use legation_e2e::{App, Cluster, Http, Launch, binary, eventually, eventually_eq, port};
use serde_json::json;

#[test]
fn probes_are_relayed_and_a_dead_source_of_metrics_is_counted() {
    let cluster = Cluster::start(1);
    let (launch, app) = (cluster.dataplane(), SocketAddr::new(cluster.site.next_ip(), port::APP));
    let admin = SocketAddr::new(launch.ip(), port::ADMIN);
    let config = json!({
        "admin_addr": admin, "metrics_path": "/merged", "merge_metrics": [format!("http://{app}/metrics")],
        "probes": {"app/http": {"http": format!("http://{app}/health")}, "app/tcp": {"tcp": app}},
    });
    let _edge = launch.flag("--config-file", cluster.site.write("admin.json", config.to_string())).start();
    let admin = Http::new(admin);
    let statuses = || {
        ["/ready", "/probes/app/http", "/probes/app/tcp", "/probes/other", "/metrics"]
            .map(|path| admin.get(path).status)
    };
    assert_eq!(statuses(), [200, 503, 503, 404, 404]);
    assert!(admin.get("/merged").ok().text().ends_with("\nlegation_metrics_failed_sources 1\n"));

    let page = App::start("<!doctype html>", app);
    let merged = admin.get("/merged").ok().text();
    assert!(page.has_seen("/metrics") && !merged.contains("doctype") && merged.ends_with("failed_sources 1\n"));
    drop(page);

    let app = App::start("app_up 1\n# EOF", app);
    assert_eq!(statuses(), [200, 200, 200, 404, 404]);
    let merged = admin.get("/merged").ok().text();
    assert!(merged.contains("\napp_up 1\n# HELP") && merged.ends_with("failed_sources 0\n"), "{merged}");

    app.set_healthy(false);
    let refusal = admin.get("/probes/app/http");
    assert!(refusal.status == 503 && !refusal.text().contains("app_up"), "{refusal:?}");
}

#[test]
fn a_dataplane_that_has_withdrawn_serves_until_it_is_stopped() {
    let cluster = Cluster::start(1);
    let edge = cluster.dataplane().flag("--pid-file", "pid").start();
    let withdraw =
        |file| Launch::new(&cluster.site, "withdraw", binary("dataplane")).args(["withdraw", "--pid-file", file]).run();
    cluster.site.write("everyone", "-1");
    withdraw("everyone").failed_with(&["everyone holds no process id"]);

    withdraw("pid").ok();
    eventually("its readiness", || edge.pending().is_some_and(|pending| pending.contains("stopping")));
    eventually_eq("the catalog", || edge.http().get("/v1/catalog/nodes").json(), json!([]));
    let exit = edge.stop();
    assert!(exit.code == Some(0) && !exit.log.contains("WARN"), "{exit:?}");
}
