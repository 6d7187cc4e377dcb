//! What a file must outlast.

use legation_e2e::eventually;

use super::*;

#[test]
fn an_outage_blanks_no_file_and_a_restart_within_it_renders_from_disk() {
    let rig = Rig::start();
    rig.put("app/a", "1");
    let text = "{% for it in kv_tree('app/') %}{{ it.text }}{% endfor %}";
    let renderer = rig.renderer("kept", text).flag("--data-dir", "kept-data").spawn();
    let bare = rig.renderer("bare", text).flag("--template", "bare.j2:copy:cat copy >>history").spawn();
    ["kept", "bare", "history"].into_iter().for_each(|name| rig.wait_for(name, "1"));
    renderer.stop().ok();

    rig.cluster.kill_servers();
    fs::remove_file(rig.site.path("kept")).unwrap();
    renderer.restart();
    bare.restart();
    rig.renderer("once", text).args(["--once"]).run().failed_with(&["nothing is rendered", "no server"]);
    rig.wait_for("kept", "1");
    assert_eq!([rig.read("bare"), rig.read("once")], ["1", "(absent)"]);

    rig.cluster.restart_servers();
    eventually("a write", || rig.http.put("/v1/kv/app/b", "2").status == 200);
    ["kept", "bare", "history"].into_iter().zip(["12", "12", "112"]).for_each(|(name, text)| rig.wait_for(name, text));
}

#[test]
fn a_dataplanes_restart_never_takes_its_own_services_out_of_its_files() {
    let rig = Rig::start();
    rig.site.write("own.j2", "{{ service('web') | length }}");
    let launch = rig.cluster.dataplane().args(["--template", "own.j2:own:cat own >>history", "--template-wait", "0"]);
    let edge = launch.flag("--config-file", rig.site.write("web.hcl", "service { name = \"web\" }")).start();
    for _ in 0..2 {
        edge.stop().ok();
        edge.restart();
        edge.wait_ready();
    }
    assert_eq!(rig.read("history"), "1");
}

#[test]
fn a_template_reads_as_the_default_token_and_keeps_its_file_when_that_is_deleted() {
    let cluster = Cluster::secure(1);
    let edge = cluster.dataplane().start();
    let admin = edge.http().with_token(&cluster.admin_token());
    ["open/a", "shut/b"].into_iter().for_each(|key| drop(admin.put(&format!("/v1/kv/{key}"), "x").ok()));
    admin.put("/v1/acl/policy", json!({"Name": "open", "Rules": "key_prefix \"open/\" { policy = \"read\" }"})).ok();
    let token = admin.put("/v1/acl/token", json!({"Policies": [{"Name": "open"}]})).json();
    let file = cluster.site.write("token", token["SecretID"].as_str().unwrap());
    let launch = |name: &str, text: &str| {
        cluster.renderer(name).flag("--token-file", &file).args([cluster.site.write(&format!("{name}.j2"), text)])
    };
    launch("leaf", "{{ leaf('web').PrivateKeyPEM }}").args(["--once"]).run().failed_with(&["Permission denied"]);

    let renderer = launch("keys", "{{ kv_keys('') | join }}").spawn();
    eventually_eq("the keys", || read(&cluster.site, "keys"), "open/a");
    admin.delete(&format!("/v1/acl/token/{}", token["AccessorID"].as_str().unwrap())).ok();
    renderer.wait_for_log("its last answer stays");
    assert_eq!(read(&cluster.site, "keys"), "open/a");
}
