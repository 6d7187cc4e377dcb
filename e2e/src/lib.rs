//! Runs the real binaries for tests, with blocking calls.
//!
//! ```text
//! let cluster = Cluster::start(3);
//! let edge = cluster.dataplane().start();
//! edge.http().put("/v1/kv/greeting", "hello").ok();
//! cluster.servers[0].kill();
//! eventually_eq("the value", || edge.http().get("/v1/kv/greeting?raw").text(), "hello");
//! ```
//!
//! Each test has a folder and a `127.x.y.0/24` of its own, so tests run in parallel on the standard ports. Whatever a
//! test started is killed when it is dropped, and a failing test prints its processes' logs. Helpers panic on failure.

mod app;
mod browser;
mod cluster;
mod dns;
mod docker;
mod documents;
mod envoy;
mod files;
mod http;
mod jwt;
mod kubernetes;
mod launch;
mod load;
mod machine;
mod node;
mod programs;
mod relay;
mod sandbox;
mod servers;
mod site;
mod tls;
mod traffic;
mod wait;
mod workload;

pub use app::App;
pub use browser::Browser;
pub use cluster::Cluster;
pub use dns::Dns;
pub use docker::{Images, Janitor, Network, attempt, docker, succeed, unique_name};
pub use documents::Documents;
pub use envoy::{EnvoyAdmin, STRICT_ENVOY};
pub use files::{copy_folder, edit_file, files_in, position_in};
pub use http::{Http, Reply};
pub use jwt::{Signer, unix_seconds};
pub use kubernetes::{Kubelet, Kubernetes, Pod, Release};
pub use launch::Launch;
pub use load::{Writer, repeating, wait_for_progress};
pub use machine::{share_cores, take_cores};
pub use node::{Exit, Node};
pub use programs::{
    binary, busybox, consul, envoy, etcd, example, grpc_python, grpcurl, kube_apiserver, oidc_provider, prometheus,
    promtool, unbound,
};
pub use programs::{haproxy, nginx, vault};
pub use relay::TcpRelay;
pub use rustix::process::Signal;
pub use sandbox::{Sandbox, sandboxed};
pub use site::Site;
pub use tls::{Identity, Presented, connect_tls, trusting};
pub use traffic::{Connection, answerers, ask, is_denied};
pub use wait::{PATIENCE, eventually, eventually_eq, eventually_some, throughout};
pub use workload::{Service, Workload};

/// The ports that everything listens on, each on its own address.
pub mod port {
    /// A server's link.
    pub const LINK: u16 = 8300;
    /// A server's health and metrics.
    pub const ADMIN: u16 = 8305;
    /// A dataplane's HTTP API.
    pub const HTTP: u16 = 8500;
    /// A dataplane's xDS.
    pub const XDS: u16 = 8502;
    /// A dataplane's DNS.
    pub const DNS: u16 = 8600;
    /// A toy application.
    pub const APP: u16 = 8080;
    /// A mesh gateway or a terminating one.
    pub const GATEWAY: u16 = 8443;
    /// A sidecar's first upstream.
    pub const UPSTREAM: u16 = 9191;
    /// Envoy's admin interface.
    pub const ENVOY_ADMIN: u16 = 19000;
    /// A sidecar's public listener.
    pub const PUBLIC: u16 = 21000;
}
