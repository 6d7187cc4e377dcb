//! What processes use of the CPU and of memory.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::time::{Duration, Instant};

use legation_e2e::Node;
use rustix::process::{Pid, getpid};

const QUIET_WINDOW: Duration = Duration::from_millis(100);
const LONGEST_WAIT_FOR_QUIET: Duration = Duration::from_secs(3);

/// Counts what some processes use, from when it is made.
pub(crate) struct Meter {
    processes: Vec<Pid>,
    threads: BTreeMap<OsString, u64>,
    started: Instant,
}

impl Meter {
    pub(crate) fn of<'a>(nodes: impl IntoIterator<Item = &'a Node>) -> Self {
        Self::of_processes(nodes.into_iter().map(Node::pid).collect())
    }

    /// Of the load generator.
    pub(crate) fn of_self() -> Self {
        Self::of_processes(vec![getpid()])
    }

    pub(crate) fn of_processes(processes: Vec<Pid>) -> Self {
        Self { threads: nanos_by_thread(&processes), processes, started: Instant::now() }
    }

    /// Forgets the peaks of memory so far.
    pub(crate) fn with_new_peak(self) -> Self {
        for pid in &self.processes {
            fs::write(format!("/proc/{pid}/clear_refs"), "5").expect("a child's peak can be reset");
        }
        self
    }

    /// CPU time, but for that of threads that have ended, which these programs' threads do only when long idle.
    pub(crate) fn cpu(&self) -> Duration {
        let since = |(thread, nanos): (_, u64)| nanos.saturating_sub(*self.threads.get(&thread).unwrap_or(&0));
        Duration::from_nanos(nanos_by_thread(&self.processes).into_iter().map(since).sum())
    }

    /// How many cores have been kept busy.
    pub(crate) fn cores(&self) -> f64 {
        self.cpu().div_duration_f64(self.started.elapsed())
    }

    /// The sum of each process's highest resident memory, in bytes.
    pub(crate) fn peak(&self) -> u64 {
        self.processes.iter().map(|&pid| Memory::of(pid).peak).sum()
    }
}

/// The process-wide count in `stat` is in hundredths of a second, which is too coarse for one change.
fn nanos_by_thread(processes: &[Pid]) -> BTreeMap<OsString, u64> {
    let threads = |pid| fs::read_dir(format!("/proc/{pid}/task")).expect("the process is running").flatten();
    let nanos = |thread: fs::DirEntry| {
        let statistics = fs::read_to_string(thread.path().join("schedstat")).ok()?;
        Some((thread.file_name(), statistics.split(' ').next()?.parse().ok()?))
    };
    processes.iter().flat_map(threads).filter_map(nanos).collect()
}

/// Waits until the nodes use under a tenth of a core between them, or for a few seconds.
pub(crate) async fn quiet(nodes: &[&Node]) {
    let started = Instant::now();
    while started.elapsed() < LONGEST_WAIT_FOR_QUIET {
        let meter = Meter::of(nodes.iter().copied());
        tokio::time::sleep(QUIET_WINDOW).await;
        if meter.cores() < 0.1 {
            return;
        }
    }
}

/// A process's memory, in bytes.
#[derive(Clone, Copy)]
pub(crate) struct Memory {
    pub(crate) resident: u64,
    /// What is resident and is not a mapped file, such as the program.
    pub(crate) anonymous: u64,
    pub(crate) peak: u64,
}

impl Memory {
    pub(crate) fn of(pid: Pid) -> Self {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
        let bytes = |field: &str| {
            let kib = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB")?.trim().parse().ok());
            kib.map(|kib: u64| kib << 10).expect("the process is running")
        };
        Self { resident: bytes("VmRSS:"), anonymous: bytes("RssAnon:"), peak: bytes("VmHWM:") }
    }
}
