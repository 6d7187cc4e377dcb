//! Copies of the log, each at a level and in a form of its own.

use std::{
    io,
    sync::{
        Arc, PoisonError, RwLock, RwLockReadGuard,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use tokio::sync::mpsc;
use tracing::{Level, Metadata, Subscriber, callsite, level_filters::LevelFilter, subscriber::Interest};
use tracing_subscriber::{
    Layer,
    fmt::{self, MakeWriter},
    layer::{Context, Filter},
    registry::LookupSpan,
};

use super::{LogLevel, OWN_TARGETS};

const MAX_MONITORS: usize = 16;
/// The lines that wait for one reader. It misses any more.
const BACKLOG_LINES: usize = 512;

/// One list for the process, as there is one subscriber.
static TAPS: RwLock<Vec<Arc<Tap>>> = RwLock::new(Vec::new());

/// Receives what is logged for as long as it lives, whatever the level of the log itself.
///
/// It never hears libraries: those that carry its lines would report each one, without end.
#[derive(Debug)]
pub struct LogMonitor {
    tap: Arc<Tap>,
    lines: mpsc::Receiver<Vec<u8>>,
}

/// No more monitors can be opened.
#[derive(Debug, thiserror::Error)]
#[error("the log already has {MAX_MONITORS} monitors, which is its limit")]
pub struct TooManyMonitors;

#[derive(Debug)]
struct Tap {
    level: LevelFilter,
    form: Form,
    lines: mpsc::Sender<Vec<u8>>,
    missed: AtomicU64,
}

/// Stands for all the monitors that take this form.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    Text,
    Json,
}

/// Where one line goes.
struct Outlet {
    form: Form,
    level: Level,
}

impl LogMonitor {
    /// Starts to receive the lines at this level, as text or JSON.
    pub fn open(LogLevel(level): LogLevel, json: bool) -> Result<Self, TooManyMonitors> {
        let (sender, lines) = mpsc::channel(BACKLOG_LINES);
        let form = if json { Form::Json } else { Form::Text };
        let tap = Arc::new(Tap { level, form, lines: sender, missed: AtomicU64::new(0) });
        edit_taps(|taps| (taps.len() < MAX_MONITORS).then(|| taps.push(tap.clone()))).ok_or(TooManyMonitors)?;
        Ok(Self { tap, lines })
    }

    /// Waits for a line. Once a slow reader has caught up, the log says how many it missed.
    pub async fn next_line(&mut self) -> Vec<u8> {
        if self.lines.is_empty()
            && let missed @ 1.. = self.tap.missed.swap(0, Relaxed)
        {
            tracing::warn!(missed, "a monitor read the log too slowly, and missed lines");
        }
        self.lines.recv().await.expect("the monitor's own tap keeps the channel open")
    }
}

impl Drop for LogMonitor {
    fn drop(&mut self) {
        edit_taps(|taps| taps.retain(|tap| !Arc::ptr_eq(tap, &self.tap)));
    }
}

/// The layer that feeds the monitors. With none open, it is interested in nothing.
pub(super) fn layer<S: Subscriber + for<'a> LookupSpan<'a>>() -> impl Layer<S> {
    let text = fmt::layer().with_ansi(false).with_writer(Form::Text).with_filter(Form::Text);
    let json = fmt::layer().json().flatten_event(true).with_writer(Form::Json).with_filter(Form::Json);
    vec![text.boxed(), json.boxed()]
}

fn taps() -> RwLockReadGuard<'static, Vec<Arc<Tap>>> {
    TAPS.read().unwrap_or_else(PoisonError::into_inner)
}

fn edit_taps<T>(edit: impl FnOnce(&mut Vec<Arc<Tap>>) -> T) -> T {
    let result = edit(&mut TAPS.write().unwrap_or_else(PoisonError::into_inner));
    callsite::rebuild_interest_cache();
    result
}

impl Form {
    fn level(self) -> LevelFilter {
        taps().iter().filter(|tap| tap.form == self).map(|tap| tap.level).max().unwrap_or(LevelFilter::OFF)
    }

    fn wants(self, line: &Metadata) -> bool {
        *line.level() <= self.level() && OWN_TARGETS.iter().any(|own| line.target().starts_with(own))
    }
}

impl<S> Filter<S> for Form {
    fn enabled(&self, line: &Metadata, _: &Context<S>) -> bool {
        self.wants(line)
    }

    fn callsite_enabled(&self, line: &'static Metadata<'static>) -> Interest {
        if self.wants(line) { Interest::sometimes() } else { Interest::never() }
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.level())
    }
}

impl MakeWriter<'_> for Form {
    type Writer = Outlet;

    fn make_writer(&self) -> Outlet {
        Outlet { form: *self, level: Level::ERROR }
    }

    fn make_writer_for(&self, line: &Metadata) -> Outlet {
        Outlet { form: *self, level: *line.level() }
    }
}

/// The layer formats a whole line before it writes it.
impl io::Write for Outlet {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        for tap in taps().iter().filter(|tap| tap.form == self.form && self.level <= tap.level) {
            if tap.lines.try_send(line.to_vec()).is_err() {
                tap.missed.fetch_add(1, Relaxed);
            }
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use tracing::{debug, error, info};
    use tracing_subscriber::{layer::SubscriberExt, util::SubscriberInitExt};

    use super::*;

    async fn next(monitor: &mut LogMonitor) -> String {
        String::from_utf8(monitor.next_line().await).unwrap()
    }

    /// One test, since the monitors belong to the process.
    #[tokio::test]
    async fn monitors_get_their_own_level_and_form_within_bounds_and_leave_nothing_on() {
        let _logging = tracing_subscriber::registry().with(layer()).set_default();
        let open = |level: &str, json| LogMonitor::open(level.parse().unwrap(), json);
        assert_eq!(LevelFilter::current(), LevelFilter::OFF);

        let (mut text, mut json) = (open("debug", false).unwrap(), open("info", true).unwrap());
        error!(target: "hyper", "a library's");
        debug!("detail");
        info!(number = 1, "news");
        assert!(next(&mut text).await.ends_with(": detail\n"));
        assert!(next(&mut text).await.ends_with(": news number=1\n"));
        assert!(next(&mut json).await.contains(r#""message":"news","number":1"#));

        (0..BACKLOG_LINES + 3).for_each(|_| debug!("flood"));
        for _ in 0..BACKLOG_LINES {
            assert!(next(&mut text).await.ends_with(": flood\n"));
        }
        assert!(next(&mut text).await.ends_with("missed lines missed=3\n"));

        let others: Vec<_> = std::iter::from_fn(|| open("error", false).ok()).collect();
        assert_eq!(others.len(), MAX_MONITORS - 2);
        drop((text, json, others));
        assert_eq!(LevelFilter::current(), LevelFilter::OFF);
    }
}
