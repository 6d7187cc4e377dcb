//! A running process.

use std::fs::{self, File};
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::process::{Child, ExitStatus, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::process::{Pid, Signal, kill_process};

use crate::{Dns, Http, Launch, eventually, eventually_eq, eventually_some, port};

/// How much of each log a failing test prints.
const LOG_LINES: usize = 80;

/// A server, a dataplane or any other process of a test. Dropping it kills it.
pub struct Node {
    launch: Launch,
    child: Mutex<Child>,
}

/// How a process ended.
#[derive(Debug)]
pub struct Exit {
    /// Its exit code, unless a signal ended it.
    pub code: Option<i32>,
    /// Its standard output.
    pub output: String,
    /// Its standard error.
    pub log: String,
}

impl Node {
    pub(crate) fn spawn(launch: Launch) -> Self {
        for stream in ["out", "log"] {
            launch.site.write(&format!("{}.{stream}", launch.name), "");
        }
        Self { child: spawn(&launch).into(), launch }
    }

    /// Its name, which for a server or dataplane is its node name.
    pub fn name(&self) -> &str {
        &self.launch.name
    }

    /// Its address.
    pub fn ip(&self) -> IpAddr {
        self.launch.ip()
    }

    /// A port on its address.
    pub fn at(&self, port: u16) -> SocketAddr {
        SocketAddr::new(self.ip(), port)
    }

    /// Its `--data-dir`.
    pub fn data_dir(&self) -> PathBuf {
        self.launch.site.path(self.name())
    }

    /// Its command line, for starting it again with a change.
    pub fn launch(&self) -> Launch {
        self.launch.clone()
    }

    /// A client of a dataplane's HTTP API, or of a server's admin port.
    pub fn http(&self) -> Http {
        Http::new(self.launch.http)
    }

    /// A client of a dataplane's DNS.
    pub fn dns(&self) -> Dns {
        Dns::udp(self.at(port::DNS))
    }

    /// What keeps it from being ready, if anything does.
    pub fn pending(&self) -> Option<String> {
        match self.http().try_send("GET", "/ready", "") {
            Ok(reply) => (reply.status != 200).then(|| reply.text()),
            Err(error) => Some(error.to_string()),
        }
    }

    /// Waits until `/ready` says so.
    #[track_caller]
    pub fn wait_ready(&self) {
        let pending = || {
            assert_eq!(self.status(), None, "{} ended before it was ready", self.name());
            self.pending()
        };
        eventually_eq(&format!("what {} is waiting for", self.name()), pending, None);
    }

    /// All that it has written to standard error, over every restart.
    pub fn log(&self) -> String {
        self.read("log")
    }

    /// All that it has written to standard output.
    pub fn output(&self) -> String {
        self.read("out")
    }

    /// Waits until its log holds `text`.
    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        eventually(&format!("{} logs {text:?}", self.name()), || self.log().contains(text));
    }

    /// Its process id.
    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child())
    }

    /// The processes that it has started, such as a dataplane's Envoy.
    pub fn children(&self) -> Vec<Pid> {
        let parent = format!("\nPPid:\t{}\n", self.pid());
        let is_child = |pid: &Pid| fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|s| s.contains(&parent));
        let processes = fs::read_dir("/proc").expect("/proc is mounted").flatten();
        processes
            .filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
            .filter(is_child)
            .collect()
    }

    /// Whether it has not ended.
    pub fn is_running(&self) -> bool {
        self.status().is_none()
    }

    /// Sends it a signal, such as `STOP` or `CONT`.
    #[track_caller]
    pub fn signal(&self, signal: Signal) {
        assert!(self.is_running(), "{} has ended", self.name());
        kill_process(self.pid(), signal).expect("a child can be signalled");
    }

    /// Ends it as `kill -9` does, sparing its children.
    pub fn kill(&self) {
        let mut child = self.child();
        // Both succeed for a child that has ended already.
        let _ = child.kill().and_then(|()| child.wait());
    }

    /// Sends it `TERM`, and waits for its end.
    #[track_caller]
    pub fn stop(&self) -> Exit {
        self.signal(Signal::TERM);
        self.wait()
    }

    /// Waits for its end.
    #[track_caller]
    pub fn wait(&self) -> Exit {
        let status = eventually_some(&format!("the end of {}", self.name()), || self.status());
        Exit { code: status.code(), output: self.output(), log: self.log() }
    }

    /// Kills it if it is running, and starts it again with the same command line. It does not wait for readiness.
    pub fn restart(&self) {
        self.kill();
        *self.child() = spawn(&self.launch);
    }

    fn status(&self) -> Option<ExitStatus> {
        self.child().try_wait().expect("a child can be waited for")
    }

    fn child(&self) -> MutexGuard<'_, Child> {
        self.child.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn read(&self, stream: &str) -> String {
        String::from_utf8_lossy(&fs::read(file(&self.launch, stream)).unwrap_or_default()).into()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(LOG_LINES)..].join("\n");
            eprintln!("\n── {} at {} ──\n{tail}", self.name(), self.ip());
        }
    }
}

impl Exit {
    /// Checks that it succeeded, and returns its standard output.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "it failed:\n{}", self.log);
        self.output
    }

    /// Checks that it failed, without a panic, and that its standard error holds each of `phrases`.
    #[track_caller]
    pub fn failed_with(&self, phrases: &[&str]) {
        assert!(matches!(self.code, Some(1 | 2)), "it ended with {:?}:\n{}", self.code, self.log);
        for phrase in phrases {
            assert!(self.log.contains(phrase), "{phrase:?} is missing from:\n{}", self.log);
        }
    }
}

fn file(launch: &Launch, stream: &str) -> PathBuf {
    launch.site.path(&format!("{}.{stream}", launch.name))
}

fn spawn(launch: &Launch) -> Child {
    let append = |stream| File::options().append(true).open(file(launch, stream)).expect("the log was created");
    let mut command = launch.command();
    let child = command.stdin(Stdio::null()).stdout(append("out")).stderr(append("log")).spawn();
    child.unwrap_or_else(|error| panic!("cannot run {}: {error}; is it installed?", command.get_program().display()))
}
