//! `examples/federation` and `examples/peering`, in two networks that share nothing but the mesh gateways' port.

use legation_e2e::{
    Cluster, EnvoyAdmin, Identity, Launch, Node, Sandbox, Service, Site, Workload, answerers, connect_tls, copy_folder,
    eventually, port, sandboxed,
};

use super::peering::{establish, wait_for_state};
use super::*;
use crate::gateways::{Operated, assert_accepted_everything, example};

/// One cluster, with ACLs on, and its mesh gateway.
struct Side {
    mesh: Operated,
    gateway: Node,
}

impl Side {
    fn start(sandbox: &Sandbox, site: Site, name: &str, server_file: &str) -> Self {
        let file = site.write("server.hcl", server_file);
        let server = |launch: Launch| sandbox.host(launch.unset("--acl").flag("--config-file", &file));
        let cluster = Cluster::start_named(site, name, 1, server);
        let mesh = Operated::through(sandbox.host(cluster.dataplane_named(&format!("{name}-edge"))).start(), cluster);
        let gateway = mesh.gateway(&format!("{name}-gateway"), "mesh-gateway");
        Self { gateway: sandbox.host(mesh.with_rules(gateway, &example("mesh-gateway/policy.hcl"))).start(), mesh }
    }

    fn run(&self, sandbox: &Sandbox, service: Service) -> Workload {
        let launch = sandbox.host(self.mesh.launch(&service));
        let host = launch.value("--node").unwrap().to_owned();
        let workload = sandbox.on(&host, 0, || service.spawn(launch));
        workload.dataplane.wait_ready();
        workload
    }

    fn nodes<'a>(&'a self, workloads: &[&'a Workload]) -> Vec<&'a Node> {
        let own = [&self.mesh.cluster.servers[0], &self.mesh.edge, &self.gateway];
        own.into_iter().chain(workloads.iter().map(|workload| &workload.dataplane)).collect()
    }

    fn sent_abroad(&self) -> u64 {
        EnvoyAdmin::new(self.gateway.at(port::ENVOY_ADMIN)).stat("mesh_gateway_remote.downstream_cx_total")
    }
}

/// `web` in the east, and an instance of `api` on each side.
struct Networks<'a> {
    sandbox: &'a Sandbox,
    east: Side,
    west: Side,
    web: Workload,
    near: Workload,
    far: Workload,
}

#[test]
#[ignore = "needs root and nftables: e2e/run --all"]
fn federated_datacenters_call_each_other_through_mesh_gateways() {
    sandboxed(|sandbox| {
        let [east, west] = sandbox.two_networks(port::GATEWAY);
        let east = Side::start(sandbox, east, "east", &example("federation/east-server.hcl"));
        copy_folder(&east.mesh.cluster.site.path("secrets"), &west.path("secrets"));
        let file =
            example("federation/west-server.hcl").replace("gateway.east.example.com", &east.gateway.ip().to_string());
        let west = Side::start(sandbox, west, "west", &file);
        east.mesh.allow("web", "api");
        let both = Networks::start(sandbox, east, west, "datacenter");
        let gateways = both.east.mesh.http.get("/v1/internal/federation-states/mesh-gateways").json();
        assert_eq!(gateways["west"][0]["Node"]["Node"], "west-gateway");

        both.each_mode_dials_whom_it_says();
        assert_eq!(answerers(both.web.upstream("none")), ["nobody"]);
        both.calls_fail_over("federation/failover.hcl");
        both.each_side_goes_on_alone_and_they_converge("?dc=west&stale", || {});
        let servers = || both.east.mesh.run("members -wan").ok().matches("alive").count();
        eventually_eq("the servers that are alive", servers, 2);
    });
}

#[test]
#[ignore = "needs root and nftables: e2e/run --all"]
fn peers_call_each_other_through_mesh_gateways() {
    sandboxed(|sandbox| {
        let [east, west] = sandbox.two_networks(port::GATEWAY);
        let (east, west) = (Side::start(sandbox, east, "east", ""), Side::start(sandbox, west, "west", ""));
        west.mesh.apply("peering/through-gateways.hcl");
        west.mesh.run("proxy wait mesh mesh").ok();
        establish(&east.mesh, &west.mesh);
        west.mesh.apply("peering/exports.hcl");
        west.mesh.apply("peering/intentions.hcl");
        east.mesh.allow("web", "api");
        let both = Networks::start(sandbox, east, west, "destination_peer");

        both.each_mode_dials_whom_it_says();
        both.only_a_peers_own_intention_admits_it();
        both.trust_follows_a_rotation_on_each_side();
        both.calls_fail_over("peering/failover.hcl");
        let east = &both.east.mesh.http;
        both.each_side_goes_on_alone_and_they_converge("?peer=west", || wait_for_state(east, "west", "FAILING"));
        wait_for_state(east, "west", "ACTIVE");

        both.west.mesh.http.delete("/v1/peering/east").ok();
        eventually_eq("who answers", || answerers(both.web.upstream("remote")), ["nobody"]);
        assert_accepted_everything([&both.east.gateway, &both.west.gateway, &both.web.dataplane, &both.far.dataplane]);
    });
}

impl<'a> Networks<'a> {
    /// `key` is the one by which an upstream names the west.
    fn start(sandbox: &'a Sandbox, east: Side, west: Side, key: &str) -> Self {
        // Each is an upstream of its own only if it has a name of its own, so two of them are redirected.
        let to_west = json!({"Service": "api", if key == "datacenter" { "Datacenter" } else { "Peer" }: "west"});
        let mut web = Service::new("web-1").calling("api");
        web = web
            .calling_as("remote", json!({"destination_name": "api", key: "west", "mesh_gateway": {"mode": "remote"}}));
        web = web.calling("local").calling_as(
            "none",
            json!({
                "destination_name": "none", "mesh_gateway": {"mode": "none"}, "config": {"connect_timeout_ms": 50},
            }),
        );
        east.mesh.apply("mesh-gateway/mode.hcl");
        ["local", "none"]
            .iter()
            .for_each(|name| east.mesh.write(json!({"Kind": "service-resolver", "Name": name, "Redirect": to_west})));
        let (web, near) = (east.run(sandbox, web), east.run(sandbox, Service::new("api-1")));
        Self { sandbox, far: west.run(sandbox, Service::new("api-2")), east, west, web, near }
    }

    #[track_caller]
    fn wait_for_answer(&self, upstream: &str, expected: &str) {
        eventually_eq(&format!("who answers on {upstream}"), || answerers(self.web.upstream(upstream)), [expected]);
    }

    fn each_mode_dials_whom_it_says(&self) {
        self.wait_for_answer("remote", "api-2");
        assert_eq!(self.east.sent_abroad(), 0);
        self.wait_for_answer("local", "api-2");
        assert!(self.east.sent_abroad() > 0);
        assert_eq!(EnvoyAdmin::new(self.west.gateway.at(port::ENVOY_ADMIN)).stat("ssl.handshake"), 0);
    }

    fn only_a_peers_own_intention_admits_it(&self) {
        let west = &self.west.mesh;
        west.write(json!({"Kind": "service-intentions", "Name": "api", "Sources": [{"Name": "*", "Action": "allow"}]}));
        self.wait_for_answer("remote", "nobody");
        west.write(json!({"Kind": "service-defaults", "Name": "api", "Protocol": "http"}));
        let source =
            json!({"Name": "*", "Peer": "east", "Permissions": [{"Action": "allow", "HTTP": {"PathExact": "/"}}]});
        west.write(json!({"Kind": "service-intentions", "Name": "api", "Sources": [source]}));
        self.wait_for_answer("remote", "api-2");
        assert_eq!(Http::new(self.web.upstream("remote")).get("/admin").status, 403);
        west.apply("peering/intentions.hcl");
    }

    fn trust_follows_a_rotation_on_each_side(&self) {
        for (side, workload) in [(&self.west, &self.far), (&self.east, &self.web)] {
            let identity = Identity::of("probe", &side.mesh.http);
            let shown = || connect_tls(workload.public(), &workload.root(), Some(&identity)).map(|it| it.1.serial);
            let before = shown().unwrap();
            side.mesh.http.send("POST", "/v1/connect/ca/rotate", "").ok();
            eventually("a leaf under the new root", || shown().is_ok_and(|now| now != before));
        }
        let bundles = self.east.mesh.http.get("/api/peering/v1/TrustBundle/west").text();
        assert_eq!(bundles.matches("BEGIN CERTIFICATE").count(), 2, "{bundles}");
        self.wait_for_answer("local", "api-2");
    }

    fn calls_fail_over(&self, resolver: &str) {
        self.east.mesh.apply(resolver);
        self.wait_for_answer("api", "api-1");
        self.near.app.set_healthy(false);
        self.wait_for_answer("api", "api-2");
        self.near.app.set_healthy(true);
        self.wait_for_answer("api", "api-1");
    }

    /// `place` asks the east about the west.
    fn each_side_goes_on_alone_and_they_converge(&self, place: &str, while_cut: impl FnOnce()) {
        let (east, west, path) = (&self.east.mesh.http, &self.west.mesh.http, format!("/v1/health/service/api{place}"));
        wait_for_ids(east, &path, ["api-2"]);
        self.sandbox.split(&self.east.nodes(&[&self.web, &self.near]), &self.west.nodes(&[&self.far]));
        let age = || east.get(&path).header("x-consul-lastcontact").unwrap().parse::<u64>().unwrap();
        eventually("the answer is marked as old", || age() > 5000);
        while_cut();
        register(west, "api-3", "10.0.1.99");
        east.put("/v1/kv/alone", "").ok();
        assert_eq!(east.get(&path).header("x-consul-effective-consistency"), Some("stale"));
        assert_eq!(ids(east.get(&path)), ["api-2"]);
        assert_eq!(answerers(self.web.upstream("api")), ["api-1"]);

        self.sandbox.heal();
        wait_for_ids(east, &path, ["api-2", "api-3"]);
        eventually("the answer is current", || age() < 5000);
        self.wait_for_answer("local", "api-2");
        assert_accepted_everything([&self.east.gateway, &self.west.gateway, &self.web.dataplane]);
    }
}
