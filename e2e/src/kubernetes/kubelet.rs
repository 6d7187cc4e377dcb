//! A node with no kubelet: a test says when each pod is to run, and it runs in Docker as the API server has it.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::translation::{items, text};
use super::{Kubernetes, Pod};
use crate::{Images, Launch, Network, Node, Signal, Site, eventually_some};

pub(super) const NODE: &str = "node";

/// A control plane, one node, and the cluster's DNS.
pub struct Kubelet {
    /// The API server, at an address that pods reach.
    pub kubernetes: Kubernetes,
    pub(super) site: Site,
    dns: Node,
    pub(super) network: Network,
    /// They are removed after the containers are.
    pub images: Arc<Images>,
    next_host: AtomicU8,
    /// The metadata of each running pod.
    running: Mutex<BTreeMap<Ipv4Addr, Value>>,
}

impl Kubelet {
    /// Starts all of that.
    #[track_caller]
    pub fn start() -> Self {
        let (site, images, network) = (Site::claim(), Images::shared(), Network::create());
        let machine = network.address(1);
        let kubernetes = Kubernetes::start_at(&site, machine.into()).with_controllers();
        kubernetes.post("/api/v1/nodes", json!({"metadata": {"name": NODE}}));
        let dns = Launch::new(&site, "dnsmasq", "dnsmasq")
            .args(["--keep-in-foreground", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--pid-file="])
            .args(["--user=root", "--log-facility=-", "--bind-interfaces", "--except-interface=lo", "--local=/#/"])
            .args([
                format!("--listen-address={machine}"),
                format!("--addn-hosts={}", site.write("hosts", "").display()),
            ])
            .spawn();
        dns.wait_for_log("read ");
        Self { kubernetes, site, dns, network, images, next_host: 2.into(), running: Mutex::default() }
    }

    /// Applies a manifest in a namespace, with the base image in place of BusyBox's.
    pub fn apply(&self, namespace: &str, manifest: &str) -> Result<String, String> {
        self.site.write("manifest.yaml", manifest.replace("busybox:1.37", &self.images.base()));
        self.kubernetes.kubectl(&format!("apply --namespace={namespace} --filename=manifest.yaml"))
    }

    /// Waits for a pod with this label that has not been run, and gives it as the API server does.
    #[track_caller]
    pub fn pending(&self, namespace: &str, label: &str) -> Value {
        let path = format!("/api/v1/namespaces/{namespace}/pods?labelSelector={label}&fieldSelector=spec.nodeName=");
        eventually_some(&format!("a new pod with {label}"), || self.kubernetes.list(&path).into_iter().next())
    }

    /// Runs such a pod's init containers, and starts the others.
    #[track_caller]
    pub fn run(&self, namespace: &str, label: &str) -> Pod<'_> {
        let object = self.pending(namespace, label);
        let ip = self.network.address(self.next_host.fetch_add(1, Ordering::Relaxed));
        self.publish(|running| running.insert(ip, object["metadata"].clone()));
        Pod::start(self, object, ip)
    }

    /// Changes the running pods, and then the names of the Services.
    pub(super) fn publish(&self, change: impl FnOnce(&mut BTreeMap<Ipv4Addr, Value>) -> Option<Value>) {
        let mut running = self.running.lock().expect("nothing panics with it");
        change(&mut running);
        let mut hosts = String::new();
        for service in self.kubernetes.list("/api/v1/services") {
            let Value::Object(selector) = &service["spec"]["selector"] else { continue };
            let selects = |pod: &Value| selector.iter().all(|(label, value)| pod["labels"][label] == *value);
            let addresses = match text(&service["spec"]["clusterIP"]) {
                "None" => running.iter().filter(|(_, pod)| selects(pod)).map(|(ip, _)| ip.to_string()).collect(),
                _ => Vec::from_iter(items(&service["spec"]["clusterIPs"]).map(|ip| text(ip).to_owned())),
            };
            let [name, namespace] = ["name", "namespace"].map(|key| text(&service["metadata"][key]));
            hosts.extend(addresses.iter().map(|ip| format!("{ip} {name}.{namespace}.svc.cluster.local\n")));
        }
        self.site.write("hosts", hosts);
        self.dns.signal(Signal::HUP);
    }
}
