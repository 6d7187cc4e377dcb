//! Editing keys and intentions.

use legation_e2e::Cluster;
use serde_json::json;

use super::Desk;

#[test]
#[ignore = "needs Chromium and root: e2e/run --all"]
fn an_edit_of_a_key_overwrites_no_one_unasked_and_keeps_its_flags() {
    Desk::at(Cluster::start, |desk| {
        let flagged = format!("/v1/kv/app/motd?flags={}", u64::MAX - 1);
        desk.open("keys");
        desk.browser.click("New key");
        desk.browser.fill("[name=key]", "app/motd");
        desk.browser.fill("textarea", "grüß dich");
        desk.browser.click("Save");
        desk.browser.says("11 bytes");
        desk.http.put(&flagged, "second").ok();
        desk.browser.shows("textarea", &["second"]);

        desk.browser.fill("textarea", "mine");
        desk.http.put(&flagged, "theirs").ok();
        desk.browser.shows(".output", &["theirs"]);
        desk.browser.click("Save");
        desk.browser.says("Nothing was written");
        assert_eq!(desk.http.get("/v1/kv/app/motd?raw").text(), "theirs");
        desk.browser.click("Keep mine");
        desk.browser.click("Save");
        desk.browser.says("Saved.");
        let pair = &desk.http.get("/v1/kv/app/motd").json()[0];
        assert_eq!((&pair["Value"], &pair["Flags"]), (&json!("bWluZQ=="), &json!(u64::MAX - 1)));

        desk.http.send("PUT", "/v1/kv/app/motd", [0xff, 0xfe]).ok();
        desk.browser.shows("textarea[readonly], button:disabled", &["//4=", "Save"]);
        desk.browser.click("Delete");
        desk.browser.click("Really delete");
        desk.browser.says("There are no keys");
        assert_eq!(desk.http.get("/v1/kv/app/motd").status, 404);
    });
}

#[test]
#[ignore = "needs Chromium and root: e2e/run --all"]
fn an_intention_is_created_changed_and_deleted() {
    Desk::at(Cluster::start, |desk| {
        let exact = "/v1/connect/intentions/exact?source=web&destination=api";
        desk.open("intentions");
        desk.browser.click("New intention");
        desk.browser.fill("[name=source]", "web");
        desk.browser.fill("[name=destination]", "api");
        desk.pick_next("verdict");
        desk.browser.click("Save");
        desk.browser.shows("tbody tr", &["web → api denied 9"]);
        assert_eq!(desk.http.get(exact).json()["Action"], "deny");

        desk.browser.click("web → api");
        desk.browser.fill("[name=description]", "reads only");
        desk.pick_next("verdict");
        desk.browser.click("Save");
        desk.browser.says("protocol");
        desk.http.put("/v1/config", json!({"Kind": "service-defaults", "Name": "api", "Protocol": "http"})).ok();
        desk.browser.click("Save");
        desk.browser.shows("tbody tr", &["web → api by request 9 reads only"]);
        assert_eq!(desk.http.get(exact).json()["Permissions"][0]["HTTP"]["Methods"], json!(["GET"]));

        desk.browser.click("web → api");
        desk.browser.click("Delete");
        desk.browser.click("Really delete");
        desk.browser.says("There are no intentions");
        assert_eq!(desk.http.get(exact).status, 404);
    });
}

#[test]
#[ignore = "needs Chromium and root: e2e/run --all"]
fn an_edit_of_an_intention_overwrites_no_one_unasked_and_keeps_its_permissions() {
    Desk::at(Cluster::start, |desk| {
        let exact = |source| format!("/v1/connect/intentions/exact?source={source}&destination=api");
        let only = |path| json!([{"Action": "allow", "HTTP": {"PathExact": path, "Header": [{"Name": "a", "Present": true}]}}]);
        desk.http.put("/v1/config", json!({"Kind": "service-defaults", "Name": "api", "Protocol": "http"})).ok();
        desk.http.put(&exact("web"), json!({"Permissions": only("/first"), "Meta": {"team": "a"}})).ok();
        desk.open("intention?source=web&destination=api");
        desk.browser.fill("[name=description]", "mine");
        desk.http.put(&exact("web"), json!({"Permissions": only("/theirs"), "Meta": {"team": "b"}})).ok();
        desk.browser.says("Someone has changed this intention");
        desk.browser.click("Save");
        desk.browser.says("Nothing was written");
        assert_eq!(desk.http.get(&exact("web")).json()["Permissions"], only("/theirs"));

        // A change to another intention of the same entry is no conflict.
        desk.browser.click("Take theirs");
        desk.browser.fill("[name=description]", "mine");
        desk.http.put(&exact("cron"), json!({"Action": "deny"})).ok();
        desk.browser.click("Save");
        desk.browser.shows("tbody tr", &["cron → api denied 9", "web → api by request 9 mine"]);
        let saved = desk.http.get(&exact("web")).json();
        assert_eq!((&saved["Permissions"], &saved["Meta"]), (&only("/theirs"), &json!({"team": "b"})));

        // Another's write comes after the editor's last look, and before its own write.
        desk.browser.click("web → api");
        desk.browser.fill("[name=description]", "late");
        desk.browser.evaluate(
            r#"const send = fetch;
            window.fetch = async (url, options) => {
                if (options.method === "PUT") await send(url.replace(/&cas=\d+/, ""), {method: "PUT", body: '{"Action": "deny"}'});
                return send(url, options);
            }"#,
        );
        desk.browser.click("Save");
        desk.browser.says("Nothing was written");
        assert_eq!(desk.http.get(&exact("web")).json()["Action"], "deny");
        desk.browser.evaluate("window.fetch = send");
        desk.browser.click("Keep mine");
        desk.browser.click("Save");
        desk.browser.shows("tbody tr", &["cron → api denied 9", "web → api by request 9 late"]);
    });
}
