//! Servers, and the dataplanes that join them.

use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::{Launch, Node, STRICT_ENVOY, Site, binary, envoy, port};

/// A cluster, with ACLs off unless it is [secure](Self::secure). Its servers are `server1`, `server2` and so on, and its secrets are in `secrets/`.
pub struct Cluster {
    /// The folder and subnet that everything runs in.
    pub site: Site,
    /// The servers that it started with.
    pub servers: Vec<Node>,
    dataplanes: AtomicUsize,
}

impl Cluster {
    /// Starts `servers` servers, and waits until all are ready.
    #[track_caller]
    pub fn start(servers: usize) -> Self {
        Self::start_with(servers, |launch| launch)
    }

    /// The same, with the default that a newcomer gets: what no ACL rule allows is denied.
    #[track_caller]
    pub fn secure(servers: usize) -> Self {
        Self::start_with(servers, |launch| launch.unset("--acl"))
    }

    /// The first ACL token, which may do everything.
    pub fn admin_token(&self) -> String {
        let text = std::fs::read_to_string(self.site.path("secrets/admin.token"));
        text.expect("`server init` wrote it").trim().into()
    }

    /// The same as [`Self::start`], with a change to each server's command line.
    #[track_caller]
    pub fn start_with(servers: usize, adjust: impl FnMut(Launch) -> Launch) -> Self {
        Self::start_at(Site::claim(), servers, adjust)
    }

    #[track_caller]
    pub(crate) fn start_at(site: Site, servers: usize, adjust: impl FnMut(Launch) -> Launch) -> Self {
        Self::start_named(site, "server", servers, adjust)
    }

    /// Starts one of several clusters, whose servers are `NAME1` and so on. Secrets that the site has are kept.
    #[track_caller]
    pub fn start_named(site: Site, name: &str, servers: usize, mut adjust: impl FnMut(Launch) -> Launch) -> Self {
        let mut cluster = Self { site, servers: Vec::new(), dataplanes: AtomicUsize::new(0) };
        if !cluster.site.path("secrets").exists() {
            Launch::new(&cluster.site, "init", binary("server")).args(["init", "--out", "secrets"]).run().ok();
        }
        let launches: Vec<_> = (1..=servers).map(|n| cluster.server(&format!("{name}{n}"))).collect();
        for launch in &launches {
            let others = launches.iter().filter(|other| other.ip() != launch.ip());
            let launch = launch.clone().set("--bootstrap-expect", servers.to_string());
            let launch = others.fold(launch, |launch, other| launch.flag("--join", address(other, port::LINK)));
            cluster.servers.push(adjust(launch).spawn());
        }
        for server in &cluster.servers {
            server.wait_ready();
        }
        cluster
    }

    /// The command line of one more server, which joins the first ones.
    pub fn server(&self, name: &str) -> Launch {
        let launch = Launch::new(&self.site, name, binary("server"));
        let (listen, admin) = (address(&launch, port::LINK), SocketAddr::new(launch.ip(), port::ADMIN));
        let launch = launch
            .args(["run", "--node", name, "--data-dir", name, "--listen", &listen, "--admin", &admin.to_string()])
            .args(["--cluster-key-file", "secrets/cluster.key", "--acl", &self.acl_mode()])
            .flag("--bootstrap-expect", self.servers.len().max(1).to_string())
            .serving_http_at(admin);
        self.with_servers(launch, "--join")
    }

    /// The command line of one more dataplane: `node1`, `node2` and so on.
    pub fn dataplane(&self) -> Launch {
        self.dataplane_named(&format!("node{}", self.dataplanes.fetch_add(1, Ordering::Relaxed) + 1))
    }

    /// The command line of a dataplane with this node name.
    pub fn dataplane_named(&self, name: &str) -> Launch {
        let launch = Launch::new(&self.site, name, binary("dataplane"));
        let [http, dns, xds] = [port::HTTP, port::DNS, port::XDS].map(|port| address(&launch, port));
        let ip = launch.ip().to_string();
        let launch = launch.args(["run", "--node", name, "--data-dir", name, "--advertise", &ip]).args([
            "--join-token-file",
            "secrets/join.token",
            "--http",
            &http,
            "--dns",
            &dns,
            "--xds",
            &xds,
        ]);
        self.with_servers(launch, "--server")
    }

    /// The command line of `dataplane template`, as yet with no template.
    pub fn renderer(&self, name: &str) -> Launch {
        let launch = Launch::new(&self.site, name, binary("dataplane"));
        self.with_servers(launch.args(["template", "--join-token-file", "secrets/join.token"]), "--server")
    }

    /// The command line of a dataplane that runs Envoy for the proxy in a file, whose text may depend on its address.
    pub fn proxy(&self, name: &str, extension: &str, text: impl FnOnce(IpAddr) -> String) -> Launch {
        let launch = self.dataplane_named(name);
        let (file, admin) =
            (self.site.write(&format!("{name}.{extension}"), text(launch.ip())), address(&launch, port::ENVOY_ADMIN));
        launch
            .flag("--config-file", file)
            .flag("--envoy-bin", envoy())
            .flag("--envoy-admin", admin)
            .args(["--"])
            .args(STRICT_ENVOY)
    }

    /// The server that `dataplane` takes for the leader, if it is one of [`Self::servers`] and is running.
    pub fn leader(&self, dataplane: &Node) -> Option<&Node> {
        let leader = dataplane.http().try_json("/v1/status/leader")?;
        self.servers.iter().find(|server| leader == server.at(port::LINK).to_string() && server.is_running())
    }

    /// A server that starts sets the cluster's mode, so a later one must have that of the first.
    fn acl_mode(&self) -> String {
        self.servers.first().map_or("off".into(), |first| first.launch().value("--acl").unwrap_or("deny").into())
    }

    fn with_servers(&self, launch: Launch, flag: &str) -> Launch {
        self.servers.iter().fold(launch, |launch, server| launch.flag(flag, server.at(port::LINK).to_string()))
    }
}

fn address(launch: &Launch, port: u16) -> String {
    SocketAddr::new(launch.ip(), port).to_string()
}
