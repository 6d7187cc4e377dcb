//! Keys and values.

use serde_json::json;

use super::Api;
use super::wire::Sent;

#[test]
fn a_compare_and_set_needs_the_index_that_was_read() {
    let api = Api::start();
    assert!(api.put("/v1/kv/k?cas=0&flags=18446744073709551615", "one") && !api.put("/v1/kv/k?cas=0", "two"));
    let reply = api.http.get("/v1/kv/k");
    let index = reply.index();
    let expected = json!({"Key": "k", "Value": "b25l", "Flags": u64::MAX, "LockIndex": 0, "CreateIndex": index, "ModifyIndex": index});
    assert_eq!(reply.json(), json!([expected]));

    assert!(api.put(&format!("/v1/kv/k?cas={index}"), "two") && !api.put(&format!("/v1/kv/k?cas={index}"), "three"));
    assert_eq!(api.http.delete(&format!("/v1/kv/k?cas={index}")).json(), false);
    let kept = api.http.get("/v1/kv/k?raw");
    assert_eq!(kept.text(), "two");
    assert_eq!(api.http.delete(&format!("/v1/kv/k?cas={}", kept.index())).json(), true);
    let gone = api.http.get("/v1/kv/k");
    assert_eq!((gone.status, gone.text().as_str(), gone.index() > kept.index()), (404, "", true));
}

#[test]
fn a_tree_is_listed_and_deleted_by_its_prefix() {
    let api = Api::start();
    assert_eq!(api.get("/v1/kv/?keys"), json!([]));
    for key in ["app/b/2", "app/a", "apple", "app/b/1"] {
        assert!(api.put(&format!("/v1/kv/{key}"), key));
    }
    assert_eq!(api.column("/v1/kv/app/?recurse", "/Key"), ["app/a", "app/b/1", "app/b/2"]);
    assert_eq!(api.get("/v1/kv/app/?keys&separator=/"), json!(["app/a", "app/b/"]));
    assert_eq!(api.http.delete("/v1/kv/app/?recurse").json(), true);
    assert_eq!(api.http.get("/v1/kv/?keys&pretty").text(), "[\n    \"apple\"\n]\n");
    assert_eq!(api.http.get("/v1/kv/app/?keys").status, 404);
}

#[test]
fn a_key_is_decoded_once_and_whatever_was_stored_can_be_read_and_deleted() {
    let api = Api::start();
    for (path, key) in [("foo%25foo", "foo%foo"), ("a/b%252Fc", "a/b%2Fc"), ("a%2F%2Fb+c%20%C3%A9", "a//b+c é")] {
        let path = format!("/v1/kv/{path}");
        assert!(api.put(&path, key));
        assert_eq!((api.get("/v1/kv/?keys"), api.http.get(&format!("{path}?raw")).text()), (json!([key]), key.into()));
        api.http.delete(&path).ok();
    }
    assert_eq!(api.get("/v1/kv/?keys"), json!([]));
    let careless = Sent::get(&api.edge, "/v1/kv//a//b?raw").receive();
    assert_eq!((careless.status, careless.header("location")), (301, Some("/v1/kv/a/b?raw")));
}

#[test]
fn a_raw_value_keeps_its_bytes_and_is_never_a_page() {
    let api = Api::start();
    let value = [b"<html><script>".as_slice(), &[0, 255, 13, 10]].concat();
    api.http.send("PUT", "/v1/kv/page.html", &value).ok();
    let raw = api.http.get("/v1/kv/page.html?raw&pretty").ok();
    let headers =
        ["content-type", "x-content-type-options", "content-security-policy"].map(|name| raw.header(name).unwrap());
    assert_eq!((&raw.body, headers), (&value, ["text/plain; charset=utf-8", "nosniff", "sandbox"]));
}
