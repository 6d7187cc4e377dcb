//! How much of a check's output is kept, and how often it is written to the catalog.

use legation_e2e::eventually_eq;
use serde_json::json;

use super::Bench;

const TTL: &str = r#"check { name = "c" ttl = "1h" }"#;

impl Bench {
    fn report(&self, id: &str, status: &str, output: &str) {
        self.edge.http().put(&format!("/v1/agent/check/update/{id}"), json!({"Status": status, "Output": output})).ok();
    }

    #[track_caller]
    fn wait_for_output(&self, id: &str, output: &str) {
        eventually_eq("the catalog's output", || self.listed(id)["Output"].take(), output);
    }
}

#[test]
fn new_output_alone_is_not_written_within_the_interval_but_a_new_status_is() {
    let bench = Bench::start(&format!(r#"check_update_interval = "1h" {TTL} check {{ name = "later" ttl = "1h" }}"#));
    bench.report("c", "critical", "first");
    bench.wait_for_output("c", "first");
    let written = bench.listed("c");

    bench.report("c", "critical", "second");
    bench.report("later", "passing", "synced");
    bench.wait_for_output("later", "synced");
    assert_eq!((bench.listed("c"), &bench.local("c")["Output"]), (written, &json!("second")));

    bench.report("c", "warning", "third");
    bench.wait_for_output("c", "third");
}

#[test]
fn the_last_output_arrives_with_no_further_report() {
    let bench = Bench::start(&format!(r#"check_update_interval = "1s" {TTL}"#));
    (1..=20).for_each(|count| bench.report("c", "passing", &count.to_string()));
    bench.wait_for_output("c", "20");
}

#[test]
fn output_is_cut_to_the_lower_limit_or_discarded() {
    let checks = r#"enable_local_script_checks = true check { name = "c" ttl = "1h" output_max_size = 4 }
        check { name = "script" args = ["sh", "-c", "yes | head -c 100000"] interval = "1h" }"#;
    let bench = Bench::start(&format!("check_output_max_size = 10000 {checks}"));
    bench.report("c", "passing", "abcdefgh");
    bench.wait_for_output("c", "abcd");
    bench.wait_for_output("script", &"y\n".repeat(5000));

    bench.reload(&format!("discard_check_output = true {checks}"));
    bench.wait_for_output("script", "");
    bench.report("c", "warning", "abcdefgh");
    bench.expect("c", "ttl", "warning", "");
    assert_eq!([&bench.listed("c")["Output"], &bench.local("c")["Output"]], ["", ""]);
}
