//! What both binaries need from their machine: settings, durable files, logs, metrics, signals and an admin port.

pub mod admin;
mod backoff;
mod data_dir;
mod durable;
pub mod exclusions;
mod format;
pub mod linux;
mod logging;
pub mod metrics;
mod panics;
pub mod prometheus;
mod readiness;
mod settings;
mod signals;
mod statsd;

pub use backoff::Backoff;
pub use data_dir::{DataDir, DataDirError};
pub use durable::write_private;
pub use format::{Format, ReadError, Stored};
pub use logging::{LogLevel, LogMonitor, TooManyMonitors, init_logging};
pub use panics::{abort_on_panic, contain_panic};
pub use readiness::{Condition, Readiness};
pub use settings::{CommonFlags, Configured, Setting, Settings, SettingsError, ValidateFlags, Written, read_secret};
pub use signals::{ReloadSignal, StopSignals, WithdrawSignal};
pub use statsd::{Statsd, StatsdFlags};
