//! Secrets, from a real Vault.

use std::{net::SocketAddr, os::unix::fs::MetadataExt};

use legation_e2e::{eventually, eventually_some, vault};

use super::*;

const ROOT_TOKEN: &str = "test-only-root";

/// A development server, which has a second listener with TLS and gives leases to what is in `secret/`.
struct Vault {
    node: Node,
    http: Http,
    secure: String,
}

impl Vault {
    fn start(site: &Site) -> Self {
        let launch = Launch::new(site, "vault", vault());
        let [plain, secure] = [8200, 8300].map(|port| SocketAddr::new(launch.ip(), port));
        let [server, client] = [secure.ip().to_string(), "client".into()].map(|name| {
            let made = rcgen::generate_simple_self_signed([name]).unwrap();
            (made.cert.pem(), made.signing_key.serialize_pem())
        });
        for (name, (certificate, key)) in [("server", server), ("client", client)] {
            site.write(&format!("{name}.pem"), certificate);
            site.write(&format!("{name}.key"), key);
        }
        let listener = json!({"address": secure, "tls_cert_file": "server.pem", "tls_key_file": "server.key",
            "tls_require_and_verify_client_cert": true, "tls_client_ca_file": "client.pem"});
        site.write("vault.json", json!({"listener": [{"tcp": listener}]}).to_string());
        let launch = launch.args(["server", "-dev", "-dev-leased-kv", "-dev-no-store-token", "-config=vault.json"]);
        let launch = launch.flag("-dev-listen-address", plain.to_string()).flag("-dev-root-token-id", ROOT_TOKEN);
        let node = launch.env("HOME", site.path("")).env("CHECKPOINT_DISABLE", "1").spawn();
        eventually("Vault starts", || node.output().contains("Root Token"));
        Self {
            node,
            http: Http::new(plain).with_header("X-Vault-Token", ROOT_TOKEN),
            secure: format!("https://{secure}"),
        }
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        let reply = self.http.send("POST", &format!("/v1/{path}"), body.to_string());
        assert!(reply.status < 300, "{}", reply.text());
        serde_json::from_slice(&reply.body).unwrap_or_default()
    }

    fn reading(&self, launch: Launch) -> Launch {
        let launch = launch.flag("--vault-address", &self.secure).env("VAULT_CACERT", "server.pem");
        launch.flag("--vault-cert-file", "client.pem").flag("--vault-key-file", "client.key")
    }
}

#[test]
#[ignore = "needs Vault: e2e/run --all"]
fn secrets_are_read_and_their_leases_and_token_are_renewed() {
    let rig = Rig::start();
    let vault = Vault::start(&rig.site);
    vault.post("secret/db", json!({"password": "hunter2", "ttl": "8s"}));
    vault.post("sys/mounts/pki", json!({"type": "pki"}));
    vault.post("pki/root/generate/internal", json!({"common_name": "root", "key_type": "ec"}));
    vault.post("pki/roles/web", json!({"allow_any_name": true, "key_type": "ec"}));
    let rules = "path \"secret/*\" { capabilities = [\"read\", \"list\"] } path \"pki/issue/web\" { capabilities = [\"update\"] }";
    vault.post("sys/policies/acl/reader", json!({"policy": rules}));
    rig.put("role", "web");
    rig.site.write(
        "cert.j2",
        "{{ secret('pki/issue/' ~ kv('role'), data={'common_name': 'a', 'ttl': '6s'}).data.serial_number }}",
    );
    let text = "{% set db = secret('secret/db') %}{{ db.data.password }} {{ secrets('secret') | join }} \
        {{ secret('secret/none') is defined }} {{ db.lease_id }}";
    let token = vault.post("auth/token/create", json!({"policies": ["reader"], "period": "8s"}))["auth"].clone();
    let file = rig.site.write("vault.token", format!("{}\r\n", token["client_token"].as_str().unwrap()));
    let renderer = vault.reading(rig.renderer("db", text)).args(["cert.j2"]).flag("--vault-token-file", file).spawn();

    let rendered = |start: &str| Some(rig.read("db").strip_prefix(start)?.to_owned());
    let lease = eventually_some("the secret", || rendered("hunter2 db False "));
    assert_eq!(fs::metadata(rig.site.path("db")).unwrap().mode() & 0o777, 0o600);
    let serial = eventually_some("a certificate", || Some(rig.read("cert")).filter(|text| text.contains(':')));
    let renewed_lease = || vault.post("sys/leases/lookup", json!({"lease_id": lease}))["data"]["last_renewal"].clone();
    let renewed_token = || {
        let found = vault.post("auth/token/lookup-accessor", json!({"accessor": token["accessor"]}));
        found["data"]["last_renewal"].clone()
    };
    for renewed in [&renewed_lease as &dyn Fn() -> Value, &renewed_token] {
        let first = eventually_some("a renewal", || Some(renewed()).filter(Value::is_string));
        eventually("another", || renewed() != first);
    }
    assert_eq!(rendered("hunter2 db False "), Some(lease.clone()));
    eventually("a new certificate", || rig.read("cert") != serial);

    vault.post("secret/db", json!({"password": "hunter3", "ttl": "1h"}));
    vault.post("sys/leases/revoke", json!({"lease_id": lease, "sync": true}));
    let lease = eventually_some("a new lease", || rendered("hunter3 db False ").filter(|new| *new != lease));
    fs::rename(rig.site.write("next.token", ROOT_TOKEN), rig.site.path("vault.token")).unwrap();
    eventually("a lease of the new token", || rendered("hunter3 db False ").is_some_and(|new| new != lease));

    let denied = vault.reading(rig.renderer("denied", "{{ secret('secret/db') }}")).env("VAULT_TOKEN", "wrong");
    denied.args(["--once"]).run().failed_with(&["denied.j2:1:4: cannot read vault:secret/db", "permission denied"]);
    let leaky = vault.reading(rig.cluster.renderer("leaky")).env("VAULT_TOKEN", ROOT_TOKEN);
    let leaky = leaky.args(["db.j2:copy:cat copy; false", "--once"]).run();
    leaky.failed_with(&["is not shown"]);

    vault.node.kill();
    renderer.wait_for_log("its last answer stays");
    assert!(rendered("hunter3").is_some());
    let logs = renderer.log() + &leaky.log;
    assert!(!logs.contains("hunter") && !logs.contains(token["client_token"].as_str().unwrap()), "{logs}");
}
