//! An application with a dataplane and an Envoy beside it, all on one address.

use std::net::{IpAddr, SocketAddr};

use serde_json::{Value, json};

use crate::{App, Cluster, EnvoyAdmin, Launch, Node, port};

/// One instance of a service in the mesh.
#[derive(Clone)]
pub struct Service {
    id: String,
    /// Each with the keys of its definition.
    upstreams: Vec<(String, Value)>,
}

impl Service {
    /// An instance with an id such as `api-1`, of the service `api`. The id is its node's name too.
    pub fn new(id: &str) -> Self {
        Self { id: id.into(), upstreams: Vec::new() }
    }

    /// Adds an upstream.
    #[must_use]
    pub fn calling(self, upstream: &str) -> Self {
        self.calling_as(upstream, json!({"destination_name": upstream}))
    }

    /// Adds an upstream with these keys, which the test knows by a label.
    #[must_use]
    pub fn calling_as(mut self, label: &str, keys: Value) -> Self {
        self.upstreams.push((label.into(), keys));
        self
    }

    /// Its definition, for a config file or the HTTP API. The sidecar has the default checks.
    pub fn definition(&self, ip: IpAddr) -> Value {
        let upstream = |((_, mut keys), port): ((_, Value), u16)| {
            (keys["local_bind_address"], keys["local_bind_port"]) = (json!(ip), json!(port));
            keys
        };
        let upstreams: Vec<_> = self.upstreams.iter().cloned().zip(port::UPSTREAM..).map(upstream).collect();
        json!({
            "id": self.id,
            "name": self.id.rsplit_once('-').map_or(self.id.as_str(), |(name, _)| name),
            "address": ip,
            "port": port::APP,
            "check": {"http": format!("http://{ip}:{}/health", port::APP), "interval": "500ms", "timeout": "30s"},
            "connect": {"sidecar_service": {
                "port": port::PUBLIC,
                "proxy": {"local_service_address": ip, "upstreams": upstreams},
            }},
        })
    }

    /// The command line of a dataplane that defines it in a file and supervises its Envoy.
    pub fn launch(&self, cluster: &Cluster) -> Launch {
        cluster.proxy(&self.id, "json", |ip| json!({"service": self.definition(ip)}).to_string())
    }

    /// Starts it, and waits until its dataplane is ready.
    #[track_caller]
    pub fn start(self, cluster: &Cluster) -> Workload {
        let launch = self.launch(cluster);
        let workload = self.spawn(launch);
        workload.dataplane.wait_ready();
        workload
    }

    /// Starts it with an adjusted [`Self::launch`], and waits for nothing.
    pub fn spawn(self, launch: Launch) -> Workload {
        let app = App::start(&self.id, SocketAddr::new(launch.ip(), port::APP));
        Workload { app, dataplane: launch.spawn(), service: self }
    }
}

/// A running [`Service`].
pub struct Workload {
    /// The application, which answers with the service's id.
    pub app: App,
    /// The dataplane, which is Envoy's parent.
    pub dataplane: Node,
    service: Service,
}

impl Workload {
    /// Where the application would connect to reach `service`.
    #[track_caller]
    pub fn upstream(&self, service: &str) -> SocketAddr {
        let found = self.service.upstreams.iter().zip(port::UPSTREAM..).find(|((label, _), _)| label == service);
        self.dataplane.at(found.expect("the service is an upstream").1)
    }

    /// The sidecar's public listener.
    pub fn public(&self) -> SocketAddr {
        self.dataplane.at(port::PUBLIC)
    }

    /// The sidecar's admin interface.
    pub fn envoy(&self) -> EnvoyAdmin {
        EnvoyAdmin::new(self.dataplane.at(port::ENVOY_ADMIN))
    }

    /// The mesh's active root certificate, in PEM.
    #[track_caller]
    pub fn root(&self) -> String {
        let roots = self.dataplane.http().get("/v1/connect/ca/roots").json();
        let active = roots["Roots"].as_array().into_iter().flatten().find(|root| root["Active"] == true);
        active.and_then(|root| root["RootCert"].as_str()).expect("a root is active").into()
    }

    /// Replaces the intentions toward `destination` with these sources and actions, through this dataplane.
    #[track_caller]
    pub fn set_intentions(&self, destination: &str, sources: &[(&str, &str)]) {
        let sources: Vec<_> = sources.iter().map(|(name, action)| json!({"Name": name, "Action": action})).collect();
        let entry = json!({"Kind": "service-intentions", "Name": destination, "Sources": sources});
        self.dataplane.http().put("/v1/config", entry).ok();
    }
}
