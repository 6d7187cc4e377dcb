//! What the templates of this process have done.

use legation_host::metrics::{Counter, Samples};

pub(crate) static RENDERINGS: Counter = Counter::new();
pub(crate) static WRITES: Counter = Counter::new();
pub(crate) static FAILURES: Counter = Counter::new();
pub(crate) static FAILED_READS: Counter = Counter::new();

/// Adds the templates' metrics.
pub fn measure(samples: &mut Samples) {
    for (name, help, counter) in [
        ("legation.template.renderings_total", "Renderings that were completed.", &RENDERINGS),
        ("legation.template.writes_total", "Files that were replaced.", &WRITES),
        ("legation.template.failures_total", "Renderings, writes and commands that failed.", &FAILURES),
        ("legation.template.failed_reads_total", "Reads of an endpoint that failed.", &FAILED_READS),
    ] {
        samples.add(name, help, counter.get());
    }
}
