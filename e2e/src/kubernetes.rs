//! A Kubernetes API server with its etcd and, if a test wants them, its controllers and a node that runs pods in Docker.

mod chart;
mod kubelet;
mod pod;
mod translation;

use std::io::{self, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::process::Command;
use std::sync::Arc;

use rustls::{ClientConfig, ClientConnection, StreamOwned};
use serde_json::{Value, json};

pub use self::chart::Release;
pub use self::kubelet::Kubelet;
pub use self::pod::Pod;
use crate::programs::{helm, kube_controller_manager, kubectl};
use crate::{Launch, Node, PATIENCE, Signer, Site, attempt, etcd, eventually, kube_apiserver, trusting};

const CONTROLLERS: &str = "--controllers=deployment,replicaset,statefulset,job,endpoint,endpointslice,garbagecollector,\
                           namespace,serviceaccount,serviceaccount-token,root-ca-cert-publisher";

/// A running API server.
pub struct Kubernetes {
    /// Where it is, which is also its tokens' issuer.
    pub url: String,
    /// The CA that its clients trust, in PEM.
    pub ca: String,
    address: SocketAddr,
    tls: Arc<ClientConfig>,
    site: Site,
    processes: Vec<Node>,
}

impl Kubernetes {
    /// The token of a user who may do everything.
    pub const ADMIN_TOKEN: &str = "the-administrator";

    /// Starts both processes, and waits until the namespace `default` exists.
    #[track_caller]
    pub fn start(site: &Site) -> Self {
        Self::start_at(site, site.next_ip())
    }

    #[track_caller]
    fn start_at(site: &Site, ip: IpAddr) -> Self {
        let (store, launch) = (Launch::new(site, "etcd", etcd()), Launch::new(site, "apiserver", kube_apiserver()));
        let [clients, peers] = [2379, 2380].map(|port| format!("http://{}:{port}", store.ip()));
        let store = store
            .args(["--data-dir", "etcd-data", "--initial-cluster", &format!("default={peers}")])
            .args(["--listen-client-urls", &clients, "--advertise-client-urls", &clients])
            .args(["--listen-peer-urls", &peers, "--initial-advertise-peer-urls", &peers]);

        let address = SocketAddr::new(ip, 6443);
        let (ip, url) = (address.ip().to_string(), format!("https://{address}"));
        let made = rcgen::generate_simple_self_signed([ip.clone()]).expect("the name is valid");
        let launch = launch
            .args(["--etcd-servers", &clients, "--bind-address", &ip, "--advertise-address", &ip])
            .args(["--service-account-issuer", &url, "--authorization-mode=RBAC", "--cert-dir=certs"])
            .args(["--service-cluster-ip-range=10.96.0.0/24", "--endpoint-reconciler-type=none"])
            // With no kube-proxy, it has to find a webhook's pods by itself.
            .args(["--enable-aggregator-routing"])
            .flag("--tls-cert-file", site.write("apiserver.crt", made.cert.pem()))
            .flag("--tls-private-key-file", site.write("apiserver.key", made.signing_key.serialize_pem()))
            .flag("--token-auth-file", site.write("users", format!("{},admin,1,system:masters\n", Self::ADMIN_TOKEN)))
            .flag("--service-account-key-file", site.write("accounts.key", Signer::new("RS256").private_pem()))
            .flag("--service-account-signing-key-file", "accounts.key");

        let tls = trusting(made.cert.pem().as_bytes()).into();
        let processes = vec![launch.spawn(), store.spawn()];
        let started = Self { url, ca: made.cert.pem(), address, tls, site: site.clone(), processes };
        for path in ["/readyz", "/api/v1/namespaces/default"] {
            eventually(path, || started.send("GET", path, "").is_ok());
        }
        started
    }

    /// Adds the controllers that make pods, tokens and endpoints, and the kubeconfig for them and the tools.
    fn with_controllers(mut self) -> Self {
        let kubeconfig = json!({
            "clusters": [{"name": "test", "cluster": {"server": self.url, "certificate-authority": "apiserver.crt"}}],
            "users": [{"name": "test", "user": {"token": Self::ADMIN_TOKEN}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        });
        let manager = Launch::new(&self.site, "controllers", kube_controller_manager())
            .flag("--kubeconfig", self.site.write("kubeconfig", kubeconfig.to_string()))
            .args(["--secure-port=0", "--leader-elect=false", CONTROLLERS])
            .args(["--service-account-private-key-file=accounts.key", "--root-ca-file=apiserver.crt"]);
        self.processes.insert(0, manager.spawn());
        self
    }

    /// Runs kubectl as the administrator, in the site's folder. No word may have a space.
    pub fn kubectl(&self, words: &str) -> Result<String, String> {
        self.tool(Command::new(kubectl()), words)
    }

    /// The same for Helm.
    pub fn helm(&self, words: &str) -> Result<String, String> {
        self.tool(Command::new(helm()), words)
    }

    fn tool(&self, mut command: Command, words: &str) -> Result<String, String> {
        let folder = self.site.path("");
        command.args(words.split_whitespace()).current_dir(&folder).env("HOME", &folder);
        attempt(command.env("KUBECONFIG", folder.join("kubeconfig")))
    }

    /// Reads something, if it is there.
    pub fn get(&self, path: &str) -> Option<Value> {
        serde_json::from_str(&self.send("GET", path, "").ok()?).ok()
    }

    /// Reads the items of a list.
    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.call("GET", path, Value::Null)["items"].take()).expect("it is a list")
    }

    /// Creates something as the administrator, and gives what was made.
    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Value {
        self.call("POST", path, body)
    }

    /// Sends any request that must succeed. A `PATCH` is a merge patch.
    #[track_caller]
    pub fn call(&self, method: &str, path: &str, body: Value) -> Value {
        self.try_call(method, path, body).unwrap_or_else(|error| panic!("{method} {path}: {error}"))
    }

    /// The same, for one that may be refused.
    pub fn try_call(&self, method: &str, path: &str, body: Value) -> Result<Value, String> {
        let answer = self.send(method, path, &if body.is_null() { String::new() } else { body.to_string() });
        Ok(serde_json::from_str(&answer.map_err(|error| error.to_string())?).expect("it answers in JSON"))
    }

    /// The body of a success. HTTP/1.0 has no chunks, and ends the body with the connection.
    fn send(&self, method: &str, path: &str, body: &str) -> io::Result<String> {
        let tls = ClientConnection::new(self.tls.clone(), self.address.ip().into()).map_err(io::Error::other)?;
        let (mut stream, mut response) = (StreamOwned::new(tls, TcpStream::connect(self.address)?), String::new());
        stream.sock.set_read_timeout(Some(PATIENCE))?;
        let kind = if method == "PATCH" { "merge-patch+json" } else { "json" };
        let headers = format!("Authorization: Bearer {}\r\nContent-Type: application/{kind}", Self::ADMIN_TOKEN);
        write!(stream, "{method} {path} HTTP/1.0\r\n{headers}\r\nContent-Length: {}\r\n\r\n{body}", body.len())?;
        stream.read_to_string(&mut response)?;
        match response.split_once("\r\n\r\n") {
            Some((head, body)) if head.starts_with("HTTP/1.0 2") => Ok(body.into()),
            _ => Err(io::Error::other(response)),
        }
    }
}
