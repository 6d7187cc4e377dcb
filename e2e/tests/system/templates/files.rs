//! How files are written, and when they are not.

use std::os::unix::fs::{MetadataExt, symlink};

use legation_e2e::{Signal, eventually, files_in};

use super::*;

#[test]
fn a_file_is_replaced_only_by_other_bytes_that_pass_its_check() {
    let rig = Rig::start();
    rig.put("pool", "1");
    rig.site.write("app.j2", "\u{feff}{{ params.name }}={{ kv('pool') | int }}\r\n");
    rig.site.write("seen.j2", "{{ kv('pool') }}");
    let own = fs::metadata(rig.site.path("app.j2")).unwrap();
    let config = json!({"template": [{"source": "seen.j2"}, {
        "source": "app.j2", "destination": "etc/app $(x).conf", "params": {"name": "pool"},
        "mode": "0640", "user": own.uid(), "group": own.gid(), "wait": "0",
        "check_command": "! grep 13 \"$1\"", "command": "cat \"$1\" >>reloads",
    }]});
    let config = rig.site.write("templates.json", config.to_string());
    let edge = rig.cluster.dataplane().flag("--config-file", config).start();
    let (name, path) = ("etc/app $(x).conf", rig.site.path("etc/app $(x).conf"));
    assert_eq!([rig.read(name), rig.read("reloads")], ["pool=1\n", "pool=1\n"]);
    let first = fs::metadata(&path).unwrap();
    assert_eq!(first.mode() & 0o777, 0o640);

    rig.put("pool", "01");
    rig.wait_for("seen", "01");
    rig.put("pool", "13");
    edge.wait_for_log(r#"the check command of etc/app $(x).conf failed (exit status: 1): "pool=13""#);
    assert_eq!((rig.read(name), fs::metadata(&path).unwrap().ino()), ("pool=1\n".into(), first.ino()));
    rig.put("pool", "2");
    rig.wait_for("reloads", "pool=1\npool=2\n");
    edge.stop().ok();
    assert_eq!(files_in(&rig.site.path("etc")), [path]);
}

#[test]
#[ignore = "needs root: e2e/run --all"]
fn a_file_gets_the_owner_that_is_asked_for_or_else_keeps_its_own() {
    let rig = Rig::start();
    let access = || fs::metadata(rig.site.path("out")).map(|it| (it.uid(), it.gid(), it.mode() & 0o777)).unwrap();
    rig.site.write("out.j2", "one");
    let config = rig.site.write("t.hcl", r#"template { source = "out.j2" user = "daemon" group = 7 mode = "600" }"#);
    rig.cluster.renderer("first").flag("--config-file", config).args(["--once"]).run().ok();
    assert_eq!(access(), (1, 7, 0o600));
    rig.renderer("out", "two").args(["--once"]).run().ok();
    assert_eq!((rig.read("out"), access()), ("two".into(), (1, 7, 0o600)));
}

#[test]
fn edited_sources_are_reloaded_and_an_error_keeps_the_old_file() {
    let rig = Rig::start();
    rig.site.write("parts/a.j2", "{% include 'b.j2' %}");
    rig.site.write("parts/b.j2", "one");
    symlink(rig.site.write("real", "old"), rig.site.path("out")).unwrap();
    let renderer = rig.renderer("out", "<{% include 'parts/a.j2' %}>").spawn();
    rig.wait_for("real", "<one>");
    rig.site.write("parts/b.j2", "\né {{ kv('missing') }}");
    renderer.wait_for_log("parts/b.j2:2:6: undefined value");
    assert_eq!(rig.read("out"), "<one>");
    rig.put("missing", "found");
    rig.wait_for("real", "<\né found>");
    rig.site.write("out.j2", "plain");
    rig.wait_for("real", "plain");
}

#[test]
fn a_single_rendering_says_whether_it_worked() {
    let rig = Rig::start();
    rig.site.write("a.j2", "{{ params.n }}");
    let once = |template: &str| rig.cluster.renderer("once").flag("--template", template).args(["--once"]).run();
    once("a.j2:b:echo a:b >>ran:{n: 7}").ok();
    once("a.j2:b:echo a:b >>ran:{n: 7}").ok();
    assert_eq!([rig.read("b"), rig.read("ran")], ["7", "a:b\n"]);
    once("a.j2:b:echo oops; exit 3:{n: 8}").failed_with(&["the command of b failed (exit status: 3)", "oops"]);
    once("a.j2").failed_with(&["a.j2:1:", "undefined value"]);
    once("a.j2:secrets::{n: 1}").failed_with(&["cannot write secrets: it is not a plain file"]);
    once("absent.j2").failed_with(&["--template: cannot read the template"]);
}

#[test]
fn no_template_from_kv_can_stop_a_dataplane_or_its_other_templates() {
    let rig = Rig::start();
    ["template", "other"].into_iter().for_each(|key| rig.put(key, "calm"));
    rig.site.write("risky.j2", "{{ render_string(kv('template')) }}");
    rig.site.write("other.j2", "{{ kv('other') }}");
    let launch = rig.cluster.dataplane().args(["--template", "risky.j2", "--template", "other.j2"]);
    let edge = launch.flag("--template-fuel", "100000").start();
    for (text, complaint) in [
        ("{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}", "run out of fuel"),
        ("{{ file('secrets/join.token') }}", "may not use files"),
        ("{% set ns = namespace() %}{% set ns.own = ns %}{{ ns | tojson }}", "the rendering was cut short"),
    ] {
        rig.put("template", text);
        edge.wait_for_log(complaint);
        rig.put("other", complaint);
        rig.wait_for("other", complaint);
        assert_eq!((rig.read("risky"), edge.pending()), ("calm".into(), None));
    }
    rig.put("template", "mended");
    rig.wait_for("risky", "mended");

    // A worker that is stuck holds up nothing else, and one that is killed is replaced.
    let worker = edge.children()[0];
    rustix::process::kill_process(worker, Signal::STOP).unwrap();
    edge.http().put("/v1/kv/other", "later").ok();
    eventually("the API answers", || edge.http().get("/v1/kv/other?raw&stale").text() == "later");
    assert_eq!(edge.dns().a("node2.node.consul"), [edge.ip().to_string()]);
    rustix::process::kill_process(worker, Signal::KILL).unwrap();
    rig.wait_for("other", "later");
}
