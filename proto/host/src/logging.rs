//! Logs on standard error, as text or JSON.

mod monitor;

use std::{
    io::{self, IsTerminal},
    str::FromStr,
    sync::OnceLock,
};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::{
    Layer, Registry, filter::Targets, fmt, layer::SubscriberExt, reload, util::SubscriberInitExt,
};

pub use self::monitor::{LogMonitor, TooManyMonitors};

/// The targets that the level applies to. Libraries are heard only at `trace`: they report as errors the ordinary
/// events of a network, which our own code puts in context.
const OWN_TARGETS: [&str; 4] = ["legation", "server", "dataplane", "envoy"];

static FILTER: OnceLock<reload::Handle<Targets, Registry>> = OnceLock::new();

/// How much to log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogLevel(LevelFilter);

impl Default for LogLevel {
    fn default() -> Self {
        Self(LevelFilter::INFO)
    }
}

impl FromStr for LogLevel {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        Ok(Self(match word.to_ascii_lowercase().as_str() {
            "trace" => LevelFilter::TRACE,
            "debug" => LevelFilter::DEBUG,
            "info" => LevelFilter::INFO,
            "warn" | "warning" => LevelFilter::WARN,
            "error" | "err" => LevelFilter::ERROR,
            _ => return Err(format!("{word:?} is not a log level: use trace, debug, info, warn or error")),
        }))
    }
}

impl LogLevel {
    fn targets(self) -> Targets {
        let libraries = if self.0 == LevelFilter::TRACE { LevelFilter::DEBUG } else { LevelFilter::OFF };
        Targets::new().with_default(libraries).with_targets(OWN_TARGETS.map(|target| (target, self.0)))
    }
}

/// Starts logging. Call it once.
pub fn init_logging(level: LogLevel, json: bool) {
    let (targets, filter) = reload::Layer::new(level.targets());
    FILTER.get_or_init(|| filter);
    // Reporting a closed log on that same log would panic.
    let lines = fmt::layer().with_writer(io::stderr).log_internal_errors(false);
    let lines = if json {
        lines.json().flatten_event(true).boxed()
    } else {
        lines.with_ansi(io::stderr().is_terminal()).boxed()
    };
    tracing_subscriber::registry().with(lines.with_filter(targets)).with(monitor::layer()).init();
}

/// Changes the level, once logging has started.
pub(crate) fn set_log_level(level: LogLevel) {
    if let Some(filter) = FILTER.get() {
        // This fails only if the subscriber is gone, and the global one never goes.
        let _ = filter.reload(level.targets());
    }
}
