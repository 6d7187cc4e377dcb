//! Real traffic through the ingress, terminating and API gateways, each set up from its example.

mod api;
mod ingress;
mod terminating;

use std::fs;
use std::net::SocketAddr;

use legation_e2e::{Cluster, EnvoyAdmin, Exit, Http, Launch, Node, Service, Workload, binary, port};
use serde_json::{Value, json};

/// A cluster, and a dataplane through which the test runs it with the first token.
pub(crate) struct Operated {
    pub(crate) cluster: Cluster,
    pub(crate) edge: Node,
    pub(crate) http: Http,
}

impl Operated {
    pub(crate) fn new(cluster: Cluster) -> Self {
        Self::through(cluster.dataplane().start(), cluster)
    }

    pub(crate) fn through(edge: Node, cluster: Cluster) -> Self {
        Self { http: edge.http().with_token(&cluster.admin_token()), edge, cluster }
    }

    /// An example's file, whose paths lead into the test's folder.
    pub(crate) fn example(&self, name: &str) -> String {
        example(name).replace("/etc/legation/", &self.cluster.site.path("").to_string_lossy())
    }

    /// Runs one of the operator's commands.
    pub(crate) fn run(&self, words: &str) -> Exit {
        let command = Launch::new(&self.cluster.site, "command", binary("dataplane")).args(words.split(' '));
        let address = self.edge.at(port::HTTP).to_string();
        command.env("CONSUL_HTTP_ADDR", address).env("CONSUL_HTTP_TOKEN", self.cluster.admin_token()).run()
    }

    /// Writes an example's config entry, which must draw no warning.
    #[track_caller]
    pub(crate) fn apply(&self, name: &str) {
        self.cluster.site.write("entry.hcl", self.example(name));
        let exit = self.run("config write entry.hcl");
        assert_eq!((exit.code, exit.log.as_str()), (Some(0), ""), "{name}");
    }

    #[track_caller]
    pub(crate) fn write(&self, entry: Value) {
        assert_eq!(self.http.put("/v1/config", entry).json(), true);
    }

    #[track_caller]
    pub(crate) fn allow(&self, source: &str, destination: &str) {
        self.http
            .put(
                &format!("/v1/connect/intentions/exact?source={source}&destination={destination}"),
                json!({"Action": "allow"}),
            )
            .ok();
    }

    /// Gives a dataplane a default token with these rules.
    #[track_caller]
    pub(crate) fn with_rules(&self, launch: Launch, rules: &str) -> Launch {
        let name = launch.value("--node").unwrap().to_owned();
        self.http.put("/v1/acl/policy", json!({"Name": name, "Rules": rules})).ok();
        self.with_token(launch, json!({"Policies": [{"Name": name}]}))
    }

    /// The command line of a gateway, from its example.
    pub(crate) fn gateway(&self, name: &str, folder: &str) -> Launch {
        self.cluster.proxy(name, "hcl", |_| self.example(&format!("{folder}/gateway.hcl")))
    }

    /// The command line of a service, with a token for its identity.
    #[track_caller]
    pub(crate) fn launch(&self, service: &Service) -> Launch {
        let launch = service.launch(&self.cluster);
        let name = service.definition(launch.ip())["name"].clone();
        self.with_token(launch, json!({"ServiceIdentities": [{"ServiceName": name}]}))
    }

    #[track_caller]
    pub(crate) fn start(&self, service: Service) -> Workload {
        let launch = self.launch(&service);
        let workload = service.spawn(launch);
        workload.dataplane.wait_ready();
        workload
    }

    #[track_caller]
    fn with_token(&self, launch: Launch, token: Value) -> Launch {
        let secret = self.http.put("/v1/acl/token", token).json()["SecretID"].clone();
        let file = format!("{}-token.json", launch.value("--node").unwrap());
        launch.flag(
            "--config-file",
            self.cluster.site.write(&file, json!({"acl": {"tokens": {"default": secret}}}).to_string()),
        )
    }

    /// Who answers curl, which checks the certificate against the file `roots.pem`.
    fn over_tls(&self, host: &str, address: SocketAddr) -> String {
        let (port, ip) = (address.port(), address.ip());
        let words =
            format!("-q -sf --noproxy * -m 10 --cacert roots.pem --resolve {host}:{port}:{ip} https://{host}:{port}/");
        Launch::new(&self.cluster.site, "curl", "curl").args(words.split(' ')).run().output.trim().into()
    }
}

pub(crate) fn example(name: &str) -> String {
    fs::read_to_string(legation_e2e::example(name)).unwrap()
}

#[track_caller]
pub(crate) fn assert_accepted_everything<'a>(proxies: impl IntoIterator<Item = &'a Node>) {
    proxies.into_iter().for_each(|it| EnvoyAdmin::new(it.at(port::ENVOY_ADMIN)).assert_accepted_everything());
}

/// Who answers a request, or else its status.
fn answer(client: &Http, path: &str) -> String {
    match client.try_send("GET", path, "") {
        Ok(reply) if reply.status == 200 => reply.text().trim().into(),
        Ok(reply) => reply.status.to_string(),
        Err(_) => "nobody".into(),
    }
}

fn asking_for(host: &str, address: SocketAddr) -> Http {
    Http::new(address).with_header("host", host)
}

/// A new certificate for `shop.example.com`, which is its own CA, and its key.
fn shop_certificate() -> (String, String) {
    let made = rcgen::generate_simple_self_signed(["shop.example.com".to_owned()]).unwrap();
    (made.cert.pem(), made.signing_key.serialize_pem())
}

/// The rules for a gateway that calls into the mesh.
fn rules_of_entrance(name: &str) -> String {
    format!(
        r#"service "{name}" {{ policy = "write" }} service_prefix "" {{ policy = "read" }} node_prefix "" {{ policy = "read" }}"#
    )
}
