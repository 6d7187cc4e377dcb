//! Transactions.

use serde_json::{Value, json};

use super::Api;

fn kv(verb: &str, key: &str) -> Value {
    json!({"KV": {"Verb": verb, "Key": key, "Value": "eA=="}})
}

#[test]
fn keys_and_the_catalog_change_at_one_index() {
    let api = Api::start();
    let operations = json!([
        kv("set", "k"),
        kv("get", "k"),
        {"Node": {"Verb": "set", "Node": {"Node": "n", "Address": "127.0.0.9"}}},
        {"Service": {"Verb": "set", "Node": "n", "Service": {"Service": "web", "Port": 80}}},
        {"Check": {"Verb": "set", "Check": {"Node": "n", "CheckID": "c", "ServiceID": "web", "Status": "passing"}}},
    ]);
    let results = api.http.put("/v1/txn", operations).json()["Results"].take();
    assert_eq!([&results[0]["KV"]["Value"], &results[1]["KV"]["Value"]], [&Value::Null, &json!("eA==")]);

    let listed = api.http.get("/v1/health/service/web?passing");
    assert_eq!(results[0]["KV"]["ModifyIndex"], listed.index());
    let expected =
        json!({"Node": results[2]["Node"], "Service": results[3]["Service"], "Checks": [results[4]["Check"]]});
    assert_eq!(listed.json(), json!([expected]));
}

#[test]
fn what_was_read_can_be_written_back_with_its_index() {
    let api = Api::start();
    api.register(
        "n",
        json!({"Service": {"Service": "web"}, "Check": {"Name": "c", "Definition": {"TCP": "127.0.0.9:1"}}}),
    );
    let mut read = api.get("/v1/health/service/web")[0].take();
    read["Service"]["Port"] = json!(81);
    let operations = json!([
        {"Node": {"Verb": "cas", "Node": read["Node"]}},
        {"Service": {"Verb": "cas", "Node": "n", "Service": read["Service"]}},
        {"Check": {"Verb": "cas", "Check": read["Checks"][0]}},
    ]);
    assert_eq!([(); 2].map(|()| api.http.put("/v1/txn", &operations).status), [200, 409]);
    assert_eq!(api.get("/v1/catalog/service/web")[0]["ServicePort"], 81);
}

#[test]
fn a_failed_transaction_names_each_failure_and_changes_nothing() {
    let api = Api::start();
    for (failing, cause) in [(kv("get", "absent"), "absent"), (kv("frobnicate", "k"), "frobnicate")] {
        let reply = api.http.put("/v1/txn", json!([failing, kv("set", "k"), failing]));
        let body: Value = serde_json::from_slice(&reply.body).unwrap();
        assert_eq!(
            (reply.status, &body["Errors"][0]["OpIndex"], &body["Errors"][1]["OpIndex"]),
            (409, &json!(0), &json!(2))
        );
        assert!(body["Errors"][0]["What"].as_str().unwrap().contains(cause));
    }
    assert_eq!(api.http.get("/v1/kv/k").status, 404);
}
