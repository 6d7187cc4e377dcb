//! Requests through two Envoys, and what decides whether they arrive.

use legation_e2e::{
    Cluster, Connection, Identity, Service, Workload, answerers, ask, connect_tls, eventually, eventually_eq,
    is_denied, port,
};

fn spiffe_id(workload: &Workload, service: &str) -> String {
    let roots = workload.dataplane.http().get("/v1/connect/ca/roots").json();
    format!("spiffe://{}/ns/default/dc/dc1/svc/{service}", roots["TrustDomain"].as_str().unwrap())
}

#[test]
fn a_request_reaches_every_instance_over_mutual_tls() {
    let cluster = Cluster::start(1);
    let web = Service::new("web-1").calling("api").start(&cluster);
    let [api1, api2] = ["api-1", "api-2"].map(|id| Service::new(id).start(&cluster));
    eventually_eq("who answers web", || answerers(web.upstream("api")), ["api-1", "api-2"]);

    for workload in [&web, &api1, &api2] {
        assert!(workload.envoy().stat(".ssl.handshake") > 0);
        workload.envoy().assert_accepted_everything();
    }
    let (_, presented) = connect_tls(api1.public(), &web.root(), None).unwrap();
    assert_eq!(presented.spiffe_id, spiffe_id(&web, "api"));
}

#[test]
fn a_services_weights_share_out_its_mesh_traffic() {
    let cluster = Cluster::start(1);
    let web = Service::new("web-1").calling("api").start(&cluster);
    let [api1, _api2] = ["api-1", "api-2"].map(|id| Service::new(id).start(&cluster));
    let mut definition = Service::new("api-1").definition(api1.dataplane.ip());
    definition["weights"] = serde_json::json!({"passing": 9, "warning": 1});
    api1.dataplane.http().put("/v1/agent/service/register", definition).ok();
    // Each of Envoy's two workers keeps a rota of its own.
    let to_api1 = || (0..100).filter(|_| ask(web.upstream("api")).as_deref() == Some("api-1")).count();
    eventually("api-1 gets nine in ten", || (88..=92).contains(&to_api1()));
}

#[test]
fn the_public_listener_admits_only_the_meshs_certificates() {
    let cluster = Cluster::start(1);
    let api = Service::new("api-1").start(&cluster);
    let ask_as = |identity: Option<&Identity>, path| connect_tls(api.public(), &api.root(), identity)?.0.ask(path);

    assert_eq!(ask_as(Some(&Identity::of("web", &api.dataplane.http())), "/member").unwrap(), "api-1");
    assert!(Connection::open(api.public()).unwrap().ask("/outsider").is_err());
    assert!(ask_as(None, "/outsider").is_err());
    assert!(ask_as(Some(&Identity::foreign(&spiffe_id(&api, "web"))), "/outsider").is_err());
    assert!(api.app.has_seen("/member") && !api.app.has_seen("/outsider"));
}

#[test]
fn intentions_decide_who_reaches_a_service() {
    let cluster = Cluster::start(1);
    let api = Service::new("api-1").start(&cluster);
    let [web, batch] = ["web-1", "batch-1"].map(|id| Service::new(id).calling("api").start(&cluster));
    let (from_web, from_batch) = (web.upstream("api"), batch.upstream("api"));
    eventually_eq("who answers web by default", || answerers(from_web), ["api-1"]);
    eventually_eq("who answers batch by default", || answerers(from_batch), ["api-1"]);

    web.set_intentions("api", &[("web", "deny")]);
    eventually("web is denied by name", || is_denied(from_web));
    assert_eq!(answerers(from_batch), ["api-1"]);

    web.set_intentions("api", &[("*", "deny"), ("web", "allow")]);
    eventually_eq("who answers web once allowed", || answerers(from_web), ["api-1"]);
    assert!(is_denied(from_batch));

    web.dataplane.http().delete("/v1/config/service-intentions/api").ok();
    eventually_eq("who answers batch with no intentions", || answerers(from_batch), ["api-1"]);
    web.set_intentions("*", &[("batch", "deny")]);
    eventually("batch is denied everywhere", || is_denied(from_batch));
    assert_eq!(answerers(from_web), ["api-1"]);
    api.envoy().assert_accepted_everything();
}

#[test]
fn a_failing_check_takes_an_instance_out_of_the_mesh_and_of_dns_until_it_passes() {
    let cluster = Cluster::start(1);
    let web = Service::new("web-1").calling("api").start(&cluster);
    let [api1, api2] = ["api-1", "api-2"].map(|id| Service::new(id).start(&cluster));
    let [ip1, ip2] = [&api1, &api2].map(|api| api.dataplane.ip().to_string());
    let dns = web.dataplane.dns();
    eventually_eq("who answers at first", || answerers(web.upstream("api")), ["api-1", "api-2"]);

    api1.app.set_healthy(false);
    eventually_eq("who answers while api-1 is sick", || answerers(web.upstream("api")), ["api-2"]);
    eventually_eq("api's addresses", || dns.a("api.service.consul"), [ip2.as_str()]);

    api1.app.set_healthy(true);
    eventually_eq("who answers once it is well", || answerers(web.upstream("api")), ["api-1", "api-2"]);
    eventually_eq("api's addresses", || dns.over_tcp().a("api.service.consul"), [ip1, ip2]);
    let records = dns.srv("api.service.consul");
    assert_eq!(records.iter().filter(|srv| srv.starts_with(&format!("1 1 {} ", port::APP))).count(), 2, "{records:?}");
    web.envoy().assert_accepted_everything();
}
