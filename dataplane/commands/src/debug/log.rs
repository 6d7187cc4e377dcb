//! What a bundle may hold of the log.

use serde_json::{Value, json};

/// The starts of the targets whose complaints quote what people wrote: a file, a registration, a URL or a command.
const QUOTING: [&str; 7] = [
    "legation_dataplane::cli",
    "legation_dataplane::mesh::proxycfg",
    "legation_dataplane::run::reload",
    "legation_host::settings",
    "legation_local::sync",
    "legation_template",
    "legation_xds",
];
const WITHHELD: &str = "withheld, as it may quote a secret: see the dataplane's own log";

/// Envoy's lines are left out, since they quote requests. Of a complaint that may quote, its time and source stay.
pub(super) fn sifted(log: &[u8]) -> Vec<u8> {
    let entries = log.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice::<Value>(line).ok());
    let lines = entries.filter(|entry| entry["target"] != "envoy").map(|entry| format!("{}\n", safe(entry)));
    lines.flat_map(String::into_bytes).collect()
}

fn safe(entry: Value) -> Value {
    let text = |key| entry[key].as_str().unwrap_or_default();
    let is_complaint = ["WARN", "ERROR"].contains(&text("level"));
    let is_quoting = QUOTING.iter().any(|start| text("target").starts_with(start));
    if is_quoting && is_complaint || text("message").contains("Envoy rejected") {
        json!({"timestamp": text("timestamp"), "level": text("level"), "target": text("target"), "message": WITHHELD})
    } else {
        entry
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_may_quote_is_withheld_and_a_line_that_was_cut_is_left_out() {
        let lines = [
            r#"{"level": "WARN", "target": "legation_uplink::driver", "message": "lost the link"}"#,
            r#"{"level": "INFO", "target": "envoy", "message": "GET /?key=hush"}"#,
            r#"{"level": "INFO", "target": "legation_template::engine", "message": "wrote a"}"#,
            r#"{"level": "ERROR", "target": "legation_template::engine", "message": "hush", "cause": "hush"}"#,
            r#"{"level": "DEBUG", "target": "legation_dataplane", "message": "Envoy rejected the listener: hush"}"#,
            r#"{"message": "hush", "targ"#,
        ];
        let kept = String::from_utf8(sifted(lines.join("\n").as_bytes())).unwrap();
        let messages = kept.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["message"].take());
        assert_eq!(Vec::from_iter(messages), ["lost the link", "wrote a", WITHHELD, WITHHELD]);
        assert!(!kept.contains("hush"), "{kept}");
    }
}
