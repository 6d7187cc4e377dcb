//! Prometheus's text format.

use crate::metrics::Samples;

/// The media type of an exposition.
pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// The lines of every metric. Dots in their names become underscores.
pub fn exposition(samples: &Samples) -> String {
    let mut text = String::new();
    for metric in samples.0.chunk_by(|one, next| one.name == next.name) {
        let (name, help) = (metric[0].name.replace('.', "_"), metric[0].help);
        let kind = if metric[0].is_counter() { "counter" } else { "gauge" };
        text += &format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
        for sample in metric {
            let label = sample.label.map(|(label, value)| format!("{{{label}=\"{value}\"}}")).unwrap_or_default();
            text += &format!("{name}{label} {}\n", sample.value);
        }
    }
    text
}

/// The lines of one metric.
pub fn metric(name: &'static str, help: &'static str, value: u64) -> String {
    let mut samples = Samples::default();
    samples.add(name, help, value);
    exposition(&samples)
}
