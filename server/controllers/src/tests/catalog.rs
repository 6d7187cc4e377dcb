use legation_proto::{All, ConditionState, Instance, Node, Query, RowType, Weights, query::Kind};
use legation_resources::catalog::{DnsPolicy, ENDPOINTS_BYTES, ServiceEndpoints};

use super::*;
use crate::{catalog::WorkloadHealth, run, run_all};

impl Memory {
    fn rows<T: RowType + Clone>(&self, query: &Query) -> Vec<T> {
        self.read().values(query).collect()
    }

    /// Each instance, as its id, address and health.
    fn instances(&self, query: &Query) -> Vec<String> {
        let line = |it: &Instance| {
            let service = it.service.as_ref().unwrap();
            format!("{} {}:{} {}", service.id, it.address(), service.port, it.health())
        };
        self.rows(query).iter().map(line).collect()
    }

    fn nodes(&self) -> Vec<String> {
        let nodes = self.rows::<Node>(&Query::new(Kind::Nodes(All {})));
        nodes.iter().map(|node| format!("{} {}", node.name, node.address)).collect()
    }
}

#[tokio::test(start_paused = true)]
async fn a_workload_is_as_healthy_as_its_worst_verdict() {
    let (storage, api) = (Memory::default(), workload("api-1"));
    let reason = || storage.condition::<Workload>("api-1", "workload-health").map(|condition| condition.reason);
    let verdicts = [verdict("ready", &api, Health::Passing), verdict("disk", &api, Health::Warning)];
    let test = async {
        storage.apply(Verb::Set, [api.clone()].into_iter().chain(verdicts.clone())).await;
        assert_eq!(reason().unwrap(), "HEALTH_WARNING");
        storage.apply(Verb::Delete, verdicts.clone()).await;
        assert_eq!(reason(), None);
    };
    beside(run(WorkloadHealth, &storage), test).await;
}

#[tokio::test(start_paused = true)]
async fn instances_follow_their_workloads_and_go_with_their_service() {
    let (storage, first) = (Memory::default(), workload("api-1"));
    let api = || storage.instances(&Query::health("api"));
    let test = async {
        storage.apply(Verb::Set, [service("api"), first.clone(), workload("API-2"), workload("web-1")]).await;
        assert_eq!(api(), ["api:api-1:http 10.0.0.9:8080 passing", "api:API-2:http 10.0.0.9:8080 passing"]);
        let (owner, untouched) =
            (storage.stored::<Service>("api").unwrap().id(), storage.rows::<Instance>(&Query::health("api")).pop());
        assert_eq!(storage.stored::<ServiceEndpoints>("api").unwrap().owner, Some(owner));

        let moved = resource("api-1", listening("10.0.0.1", &[("http", 80, Protocol::Http)]));
        storage.apply(Verb::Set, [moved, verdict("drain", &first, Health::Maintenance)]).await;
        assert_eq!(api()[0], "api:api-1:http 10.0.0.1:80 critical");
        assert_eq!(storage.nodes(), ["api-1.workload 10.0.0.1", "API-2.workload 10.0.0.9"]);
        assert_eq!(storage.rows::<Instance>(&Query::health("api")).pop(), untouched);

        storage.apply(Verb::Set, [workload("api-2")]).await;
        storage.apply(Verb::Delete, [first.clone()]).await;
        assert_eq!(api(), ["api:api-2:http 10.0.0.9:8080 passing"]);
        assert_eq!(storage.nodes(), ["api-2.workload 10.0.0.9"]);
        assert_eq!(storage.stored::<HealthStatus>("drain"), None);

        storage.attempt(Op::resource(Verb::Delete, service("api"))).await.unwrap();
        assert_eq!((api(), storage.nodes(), storage.stored::<ServiceEndpoints>("api")), (vec![], vec![], None));
    };
    beside(run_all(&storage), test).await;
}

#[tokio::test(start_paused = true)]
async fn each_port_that_both_sides_agree_on_is_an_instance() {
    use Protocol::{Grpc, Http, Mesh, Tcp, Unspecified};
    let storage = Memory::default();
    let ports = [("http", 80, Http), ("admin", 81, Unspecified), ("grpc", 82, Grpc), ("mesh", 21000, Mesh)];
    let outside = WorkloadAddress { external: true, ..address("api.example", &["http"]) };
    let addresses = vec![outside, address("10.0.0.1", &["admin"]), address("10.0.0.2", &[])];
    let dns = Some(DnsPolicy { weights: Some(Weights { passing: 7, warning: 2 }) });
    let api = resource("one", Workload { addresses, dns, tags: words(&["v2"]), ..listening("", &ports) });
    let wanted = [("http", Unspecified), ("admin", Tcp), ("grpc", Http), ("absent", Tcp), ("mesh", Mesh)];
    let services = [
        resource("api", selecting(&["o", "", "on"], &["one"], &wanted)),
        resource("plain", selecting(&[], &["one"], &[("grpc", Grpc), ("mesh", Unspecified)])),
    ];
    let test = async {
        storage.apply(Verb::Set, [api].into_iter().chain(services.clone())).await;
        let plain = ["api:one:admin 10.0.0.1:81 passing", "api:one:http 10.0.0.2:80 passing"];
        assert_eq!(storage.instances(&Query::health("api")), plain);
        assert_eq!(storage.instances(&Query::mesh_health("api")), ["api:one:mesh 10.0.0.2:21000 passing"]);
        assert_eq!(storage.instances(&Query::mesh_health("plain")), [""; 0]);
        let http = storage.rows::<Instance>(&Query::health("api")).remove(1).service.unwrap();
        assert_eq!((http.effective_weights().passing, &*http.tagged_addresses["wan"].address), (7, "api.example"));
        assert_eq!(http.tags, ["http", "v2"]);

        assert_eq!(storage.nodes(), ["one.workload 10.0.0.1"]);
        storage.apply(Verb::Delete, [services[0].clone()]).await;
        assert_eq!(storage.nodes(), ["one.workload 10.0.0.2"]);
    };
    beside(run_all(&storage), test).await;
}

#[tokio::test(start_paused = true)]
async fn a_service_that_is_too_large_keeps_its_first_endpoints_and_says_so() {
    let storage = Memory::default();
    let large = Workload { tags: vec!["t".repeat(250); 64], ..workload("").data_as().unwrap() };
    let some =
        |numbers: std::ops::Range<u32>| numbers.map(|number| resource(&format!("api-{number:02}"), large.clone()));
    let complete = || storage.condition::<Service>("api", "endpoints").unwrap();
    let test = async {
        storage.apply(Verb::Set, some(0..40).chain([service("api")])).await;
        storage.apply(Verb::Set, some(40..80)).await;
        assert_eq!(complete().message, format!("only the first 61 endpoints fit in {ENDPOINTS_BYTES} bytes"));
        assert_eq!(storage.instances(&Query::health("api")).len(), 61);
        storage.apply(Verb::Delete, some(0..20)).await;
        assert_eq!((complete().state(), storage.instances(&Query::health("api")).len()), (ConditionState::True, 60));
    };
    beside(run_all(&storage), test).await;
}
