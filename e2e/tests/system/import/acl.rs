//! Policies, roles and tokens.

use legation_e2e::{Http, Signer, eventually};
use serde_json::{Value, json};

use super::{Move, Outcome, ROOT};

fn create(http: &Http, kind: &str, body: Value) -> Value {
    http.put(&format!("/v1/acl/{kind}"), body).json()
}

fn policy(http: &Http, name: &str, rules: &str) -> Value {
    create(http, "policy", json!({"Name": name, "Rules": rules}))
}

fn secret(token: &Value) -> String {
    token["SecretID"].as_str().unwrap().into()
}

/// The status of each of a few requests.
fn rights(http: Http, secret: &str) -> [u16; 6] {
    let http = http.with_token(secret);
    let intention = json!({"Kind": "service-defaults", "Name": "web"}).to_string();
    [
        ("GET", "kv/app/a", ""),
        ("PUT", "kv/app/a", "v"),
        ("GET", "kv/app/secret", ""),
        ("GET", "kv/public", ""),
        ("PUT", "config", &intention),
        ("GET", "acl/policies", ""),
    ]
    .map(|(method, path, body)| http.send(method, &format!("/v1/{path}"), body).status)
}

#[test]
#[ignore = "needs Consul: e2e/run --all"]
fn each_token_keeps_its_secret_its_accessor_and_its_rights() {
    let moving = Move::with_acls();
    let Move { consul, legation, agent, edge, .. } = &moving;
    for key in ["app/a", "app/secret", "public"] {
        consul.put(&format!("/v1/kv/{key}"), "v").ok();
    }
    policy(consul, "reader", r#"key_prefix "app/" { policy = "read" } key "app/secret" { policy = "deny" }"#);
    policy(consul, "writer", r#"{"key_prefix": {"app/": {"policy": "write"}}}"#);
    policy(consul, "public", r#"key "public" { policy = "read" }"#);
    let role = create(consul, "role", json!({"Name": "writers", "Policies": [{"Name": "writer"}, {"Name": "reader"}]}));
    let anonymous = "token/00000000-0000-0000-0000-000000000002";
    create(consul, anonymous, json!({"Description": "Anonymous Token", "Policies": [{"Name": "public"}]}));
    let tokens = [
        json!({"Description": "reads", "Policies": [{"Name": "reader"}], "ExpirationTTL": "1h"}),
        json!({"Roles": [{"Name": "writers"}], "Local": true}),
        json!({"ServiceIdentities": [{"ServiceName": "web"}]}),
    ]
    .map(|token| create(consul, "token", token));
    create(consul, "token", json!({"Description": "brief", "ExpirationTTL": "100s"}));
    let rules = r#"key "app/" { policy = "write" }"#;
    create(consul, "create", json!({"ID": "from-before-1.4", "Type": "client", "Rules": rules}));
    eventually("the old token's accessor", || {
        consul.get("/v1/acl/tokens").json().as_array().unwrap().iter().all(|token| token["AccessorID"] != "")
    });

    let key = Signer::new("RS256");
    let jwt = key.sign(&json!({"sub": "reviewer"}));
    let ca = legation.get("/v1/connect/ca/roots").json()["Roots"][0]["RootCert"].take();
    let config = json!({"Host": "https://kubernetes.invalid", "CACert": ca, "ServiceAccountJWT": jwt});
    create(consul, "auth-method", json!({"Name": "pods", "Type": "kubernetes", "Config": config}));
    let rule = json!({"AuthMethod": "pods", "BindType": "service", "BindName": "${serviceaccount.name}"});
    let rule = create(consul, "binding-rule", rule);

    let all = ["4 policy", "1 role", "1 auth method", "1 binding rule", "6 token", "3 key"];
    assert_eq!(moving.import("--dry-run").written(), all);
    assert_eq!(legation.get("/v1/acl/roles").json(), json!([]));
    let exit = moving.command("").run();
    let secrets = Vec::from_iter(tokens.iter().map(secret).chain(["from-before-1.4".into(), jwt]));
    assert!(!secrets.iter().any(|secret| exit.output.contains(secret) || exit.log.contains(secret)));
    assert!(exit.ok().contains("(brief): it expires within two minutes"));
    let again = moving.import("");
    assert_eq!(again.written(), [""; 0], "{again:?}");

    let (yes, no) = (200, 403);
    for (secret, expected) in [
        (secrets[0].as_str(), [yes, no, no, no, no, no]),
        (&secrets[1], [yes, yes, no, no, no, no]),
        (&secrets[2], [no, no, no, no, yes, no]),
        (&secrets[3], [yes, yes, yes, no, no, no]),
        ("", [no, no, no, yes, no, no]),
        (ROOT, [yes; 6]),
    ] {
        assert_eq!([rights(agent.http(), secret), rights(edge.http(), secret)], [expected; 2], "{secret}");
    }
    for token in &tokens {
        let known = edge.http().with_token(&secret(token)).get("/v1/acl/token/self").json();
        for key in ["AccessorID", "Description", "Policies", "Roles", "Local"] {
            let shown = |token: &Value| Some(token[key].clone()).filter(|value| *value != json!([]));
            assert_eq!(shown(&known).unwrap_or_default(), shown(token).unwrap_or_default(), "{key}");
        }
        assert_eq!(
            known["ExpirationTime"].as_str().map(|it| &it[..19]),
            token["ExpirationTime"].as_str().map(|it| &it[..19])
        );
    }
    assert_eq!(legation.get("/v1/acl/role/name/writers").json()["ID"], role["ID"]);
    assert_eq!(legation.get("/v1/acl/binding-rules?authmethod=pods").json()[0]["ID"], rule["ID"]);
}

#[test]
#[ignore = "needs Consul: e2e/run --all"]
fn a_token_is_not_carried_without_a_policy_that_it_has() {
    let moving = Move::with_acls();
    let Move { consul, legation, edge, .. } = &moving;
    let all = policy(consul, "all", r#"key_prefix "" { policy = "read" }"#);
    policy(consul, "but", r#"key "secret" { policy = "deny" }"#);
    create(consul, "role", json!({"Name": "most", "Policies": [{"Name": "all"}, {"Name": "but"}]}));
    let token = create(consul, "token", json!({"Roles": [{"Name": "most"}]}));
    let own = policy(legation, "but", "");
    let is_known = || edge.http().with_token(&secret(&token)).get("/v1/acl/token/self").status == 200;

    for words in ["--dry-run", ""] {
        let lost = format!("token {}: it needs the role most", token["AccessorID"].as_str().unwrap());
        let losses = ["policy but: Legation has another of that name", "role most: it needs the policy but", &lost];
        moving.import(words).lists("NotCarried", &losses);
    }
    assert!(!is_known());

    legation.delete(&format!("/v1/acl/policy/{}", own["ID"].as_str().unwrap())).ok();
    assert_eq!(moving.import("").written(), ["1 policy", "1 role", "1 token"]);
    assert!(is_known());

    let narrowed = json!({"Name": "all", "Rules": r#"key "one" { policy = "read", note = "Consul skips this" }"#});
    create(consul, &format!("policy/{}", all["ID"].as_str().unwrap()), narrowed);
    let losses = moving.import("").remarks("NotCarried");
    assert!(losses[0].starts_with("policy all: ") && losses[0].ends_with("keeps its earlier version"), "{losses:?}");
}

#[test]
#[ignore = "needs Consul: e2e/run --all"]
fn a_token_that_may_not_see_or_write_everything_is_told_so() {
    let moving = Move::with_acls();
    moving.consul.put("/v1/kv/hidden", "v").ok();
    policy(&moving.consul, "auditor", r#"acl = "read""#);
    let auditor = secret(&create(&moving.consul, "token", json!({"Policies": [{"Name": "auditor"}]})));
    let as_holder = |secret: &str, words| moving.command(words).env("FROM_CONSUL_HTTP_TOKEN", secret);

    // Consul answers that there are no keys.
    let hidden = "cluster consul-token: Consul hides what it may not read";
    Outcome::of(as_holder("", "--only kv")).lists("NotCarried", &[hidden]);
    as_holder("", "").run().failed_with(&["cannot read from Consul", "--from-token-file"]);
    let losses = Outcome::of(as_holder(&auditor, "--only acl")).remarks("NotCarried");
    assert!(losses[0].starts_with(hidden) && losses[1].contains("its SecretID is hidden"), "{losses:#?}");
    assert_eq!(moving.edge.http().with_token("<hidden>").get("/v1/acl/token/self").status, 403);

    let rehearsed = Outcome::of(moving.command("--only kv --dry-run").env("CONSUL_HTTP_TOKEN", ""));
    rehearsed.lists("Warnings", &["cluster legation-token: it lacks global-management"]);
    moving.command("").env("CONSUL_HTTP_TOKEN", "").run().failed_with(&["Permission denied"]);
    let file = moving.cluster.site.write("consul.token", format!("\u{feff}{ROOT}\r\n"));
    assert_eq!(Outcome::of(as_holder("", "--only kv").flag("--from-token-file", file)).written(), ["1 key"]);
}
