//! Asks systemd about a unit, through `systemctl`, which spares the dataplane a D-Bus client.

use std::time::Duration;

use legation_proto::Health;

use super::script::{self, Run};
use super::timed_out;
use crate::definition::CommandLine;
use crate::health::Verdict;

const ANSWER_BYTES: usize = 4096;

pub(super) async fn probe(unit: &str, timeout: Duration) -> Verdict {
    let arguments = ["show", "--property=LoadState,ActiveState,SubState", "--", unit].map(String::from).into();
    let command = CommandLine { program: "systemctl".into(), arguments };
    let (status, words) = match script::run(&command, timeout, ANSWER_BYTES).await {
        Ok(Run { status: Some(_), output }) => judge(&output),
        Ok(Run { status: None, .. }) => (Health::Critical, timed_out(timeout)),
        Err(error) => (Health::Warning, format!("cannot run systemctl: {error}")),
    };
    Verdict::new(status, format!("OS service {unit}: {words}"))
}

/// A warning means that systemd gave no state, so that the check says nothing of the unit.
fn judge(answer: &str) -> (Health, String) {
    let property = |name| answer.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
    match ["LoadState", "ActiveState", "SubState"].map(property) {
        [_, Some(state @ ("active" | "reloading" | "refreshing")), Some(detail)] => {
            (Health::Passing, format!("{state} ({detail})"))
        }
        [Some("not-found"), ..] => (Health::Critical, "there is no such unit".into()),
        [_, Some(state), Some(detail)] => (Health::Critical, format!("{state} ({detail})")),
        _ => (Health::Warning, format!("cannot ask systemd: {}", answer.trim())),
    }
}
