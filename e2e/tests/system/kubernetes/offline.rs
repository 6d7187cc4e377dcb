//! `injector inject`, as a command.

use legation_e2e::{Exit, Launch, Site, binary};

use super::manifest;

/// Pipes a manifest through it.
pub(super) fn inject(manifest: &str, flags: &[&str]) -> Exit {
    let site = Site::claim();
    site.write("input", manifest);
    let launch = Launch::new(&site, "injector", binary("injector")).args(["inject", "-f", "-"]).args(flags);
    launch.under(["sh", "-c", r#"exec "$@" <input"#, "sh"]).run()
}

#[test]
fn a_manifest_is_injected_once() {
    let once = inject(&manifest("api.yaml"), &[]);
    assert!(once.log.starts_with(r#"warning: standard input:15: Deployment "api": with no --ca-pin"#), "{}", once.log);
    let once = once.ok();
    assert_eq!(once.matches("name: legation-dataplane").count(), 1);
    let twice = inject(&once, &[]);
    assert_eq!((&*twice.log, &twice.output), ("", &once));
}

#[test]
fn a_fault_prints_no_manifest() {
    let refused = inject(&manifest("api.yaml").replace(r#""true""#, "true"), &[]);
    refused.failed_with(&["standard input:15", "consul.hashicorp.com/connect-inject: put true in quotes"]);
    assert_eq!(refused.output, "");
    inject("", &["--default", "transparent-proxy=maybe"]).failed_with(&["--default transparent-proxy"]);
}
