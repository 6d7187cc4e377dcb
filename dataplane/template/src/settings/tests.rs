use std::fs;

use clap::Parser;
use legation_host::CommonFlags;
use rustix::process::Signal;

use super::*;
use crate::protocol::Escape;

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    templates: TemplateFlags,
    #[command(flatten)]
    common: CommonFlags,
}

/// `@` stands for a folder that holds `a.HTML.j2`, `p.yaml` and the config file.
fn read(words: &[&str], file: &str) -> Result<Config, String> {
    let folder = tempfile::tempdir().unwrap();
    let place = |text: &str| text.replace('@', &folder.path().to_string_lossy());
    for (name, text) in [("@/a.HTML.j2", ""), ("@/p.yaml", "\u{feff}n: 1\r\nm: 2\r\n"), ("@/c.hcl", file)] {
        fs::write(place(name), place(text)).unwrap();
    }
    let flags =
        Flags::parse_from(["dataplane", "--config-file", "@/c.hcl"].iter().chain(words).map(|word| place(word)));
    let configured = flags.common.configure_in(&|_| None, |settings| flags.templates.read(settings, true));
    configured.map(|it| it.value).map_err(|error| error.to_string())
}

#[test]
fn a_flags_command_may_have_colons() {
    for (rest, command, params) in [
        ("", None, "{}"),
        ("::curl http://a:80/${B:-c}", Some("curl http://a:80/${B:-c}"), "{}"),
        (r#"::a:b:{"c":{"d":1}}"#, Some("a:b"), r#"{"c":{"d":1}}"#),
        (":::@/p.yaml", None, r#"{"m":2,"n":1}"#),
    ] {
        let template = &read(&["--template", &format!("@/a.HTML.j2{rest}")], "").unwrap().templates[0];
        assert!(template.files.destination.ends_with("/a.HTML") && template.escape == Escape::Markup);
        assert_eq!(
            (template.command.as_deref(), serde_json::to_string(&template.params).unwrap()),
            (command, params.into())
        );
    }
}

#[test]
fn blocks_and_flags_add_up() {
    let file = r#"
        template_wait = "2s"
        template { source = "@/a.HTML.j2" escape = "none" user = "root" params_file = "@/p.yaml" params { m = 3 } }
        exec { command = "a" reload_signal = "none" }"#;
    let words = ["--template", "@/a.HTML.j2:b.yml", "--exec", "b", "--exec", "c", "--exec-stop-signal", "int"];
    let Config { templates, children, .. } = read(&words, file).unwrap();
    assert_eq!(Vec::from_iter(templates.iter().map(|it| it.escape)), [Escape::None, Escape::Json]);
    assert_eq!(
        (templates[0].user, &templates[0].params["m"], &templates[0].params["n"]),
        (Some(0), &3.into(), &1.into())
    );
    assert_eq!(templates[1].wait, Wait { min: Duration::from_secs(2), max: Duration::from_secs(20) });
    let signals = Vec::from_iter(children.iter().map(|it| (it.reload_signal, it.stop_signal)));
    assert_eq!(signals, [(None, Signal::TERM), (Some(Signal::HUP), Signal::INT), (Some(Signal::HUP), Signal::INT)]);
}

#[test]
fn a_fault_names_its_cause() {
    let block = |keys| format!("template {{\nsource = \"@/a.HTML.j2\"\n{keys}\n}}");
    for (words, file, phrase) in [
        ("", String::new(), "there is nothing to render"),
        ("--template a.erb", String::new(), "is ERB"),
        ("--template @/p.yaml", String::new(), "does not end in .j2"),
        ("--template @/p.yaml:@/./p.yaml", String::new(), "would be overwritten"),
        ("--template @/a.HTML.j2:::{a:[}", String::new(), "PARAMS:1"),
        ("--template @/a.HTML.j2", block(""), "two templates render to"),
        ("--template-wait 2s:1s", block(""), "shorter than the shortest"),
        ("--exec a --exec-stop-signal a", block(""), "not one of the signals"),
        ("--exec a --exec-stop-signal int --exec-stop-signal int", block(""), "once for each --exec"),
        ("--vault-address vault:8200", block(""), "expected a URL"),
        ("", block("mode = \"4755\""), "c.hcl:3: template"),
        ("", block("user = \"no one\""), "is not in /etc/passwd"),
        ("", block("comand = \"a\""), "did you mean `command`"),
    ] {
        let found = read(&Vec::from_iter(words.split_whitespace()), &file).unwrap_err();
        assert!(found.contains(phrase), "{words}: {found}");
    }
}
