//! What Kubernetes waits for: an admission, and a sidecar's start.

use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use http_body_util::BodyExt;
use hyper_util::rt::TokioIo;
use legation_e2e::{Kubelet, Pod, Release, example, trusting};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::block_on;
use crate::latencies::Latencies;
use crate::options::Options;
use crate::report::{Table, Targets, time};

const ADMISSIONS: usize = 2000;
const STARTS: usize = 20;
const HOST: &str = "legation-injector.legation.svc";

pub(super) fn run(options: &Options) {
    let kubelet = Kubelet::start();
    let release = Release::install(&kubelet, json!({}));
    release.run("secrets").complete();
    let _servers = release.run_servers(3);
    release.run("setup").complete();
    let injector = release.run_injector();
    let manifest = std::fs::read_to_string(example("kubernetes/api.yaml")).expect("the example is there");
    kubelet.apply("default", &manifest).expect("it is valid");
    println!("The chart with three servers, and the example's pod with transparent proxy, all in Docker.");

    let template = &kubelet.kubernetes.call("GET", "/apis/apps/v1/namespaces/default/deployments/api", Value::Null)["spec"]
        ["template"];
    let admissions = block_on(admit(&kubelet, &injector, template, options.scaled(ADMISSIONS)));
    let start = |_| {
        let pod = kubelet.run("default", "app=api");
        let took = pod.sidecar_ready_after.expect("the pod has a sidecar");
        pod.stop();
        took
    };
    let starts: Latencies = (0..options.scaled(STARTS)).map(start).collect();

    let mut table = Table::new(["", "count", "p50", "p99", "slowest"]);
    for (what, times) in [("an admission", &admissions), ("a sidecar's start", &starts)] {
        let figures = [50, 99, 100].map(|percent| time(times.percentile(percent)));
        table.row([what.into(), times.count().to_string()].into_iter().chain(figures));
    }
    let mut targets = Targets::new();
    let (admission, slowest) = (admissions.percentile(99), starts.percentile(100));
    targets.judge("admission takes under 10 ms at p99", time(admission), admission < Duration::from_millis(10));
    targets.judge("a sidecar is ready within 2 s of its start", time(slowest), slowest < Duration::from_secs(2));
    println!("{table}\n{targets}");
}

/// Asks as an API server does: one after another, on a connection that it keeps.
async fn admit(kubelet: &Kubelet, injector: &Pod<'_>, pod: &Value, count: usize) -> Latencies {
    let decode = |text: &Value| BASE64_STANDARD.decode(text.as_str().expect("it is given")).expect("it is base64");
    let configuration = kubelet.kubernetes.call("GET", Release::WEBHOOK, Value::Null);
    let tls =
        TlsConnector::from(Arc::new(trusting(&decode(&configuration["webhooks"][0]["clientConfig"]["caBundle"]))));
    let tcp = TcpStream::connect((injector.ip, 10250)).await.expect("the injector listens");
    tcp.set_nodelay(true).expect("it is open");
    let stream =
        tls.connect(HOST.try_into().expect("it is a name"), tcp).await.expect("its certificate is in the bundle");
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.expect("it is open");
    tokio::spawn(connection);

    let request = json!({
        "uid": "1", "operation": "CREATE", "namespace": "default", "userInfo": {}, "object": pod,
        "kind": {"group": "", "version": "v1", "kind": "Pod"}, "resource": {"group": "", "version": "v1", "resource": "pods"},
    });
    let review =
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).to_string();
    let mut times = Vec::new();
    for _ in 0..count {
        let request = http::Request::post("/mutate").header("host", HOST).body(review.clone()).expect("it is valid");
        sender.ready().await.expect("the connection is kept");
        let began = Instant::now();
        let body =
            sender.send_request(request).await.expect("it answers").collect().await.expect("it answers").to_bytes();
        times.push(began.elapsed());
        let answer: Value = serde_json::from_slice(&body).expect("it is JSON");
        assert_eq!(answer["response"]["patchType"], "JSONPatch", "{answer}");
    }
    times.into_iter().collect()
}
