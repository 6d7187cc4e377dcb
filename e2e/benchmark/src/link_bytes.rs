//! Counts the bytes on the link, in the firewall of a private network, since UDP sockets keep no count.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use legation_e2e::port;

/// Set for the inner process, to the network namespace of the outer one.
const OUTER_NETWORK: &str = "LEGATION_BENCHMARK_OUTER_NETWORK";

/// A command that runs `program` where it may [`LinkBytes::start`].
pub(crate) fn in_own_network(program: &Path) -> tokio::process::Command {
    let mut command = tokio::process::Command::new("unshare");
    if !rustix::process::geteuid().is_root() {
        command.arg("--map-root-user");
    }
    command.arg("--net").arg(program).env(OUTER_NETWORK, network());
    command
}

/// The IP packets to and from the servers' port, which Legation and Consul number alike.
pub(crate) struct LinkBytes(());

impl LinkBytes {
    /// Brings the private network up, and starts counting.
    pub(crate) fn start() -> Self {
        let is_private = env::var_os(OUTER_NETWORK).is_some_and(|outer| outer != network());
        assert!(is_private, "the firewall is changed only in a network of the benchmark's own");
        run("ip", &["link", "set", "lo", "up"]);
        let rule = |end| format!("meta l4proto {{ tcp, udp }} th {end} {} counter;", port::LINK);
        let (from, to) = (rule("sport"), rule("dport"));
        run(
            "nft",
            &[&format!("table ip bench {{ chain link {{ type filter hook input priority 0; {from} {to} }}; }}")],
        );
        Self(())
    }

    pub(crate) fn total(&self) -> u64 {
        let rules = run("nft", &["list", "table", "ip", "bench"]);
        let count = |rest: &str| rest.split_whitespace().next().and_then(|count| count.parse::<u64>().ok());
        rules.split(" bytes ").skip(1).map(|rest| count(rest).expect("a counter shows a number")).sum()
    }
}

fn network() -> std::ffi::OsString {
    fs::read_link("/proc/self/ns/net").expect("/proc is mounted").into()
}

fn run(program: &str, arguments: &[&str]) -> String {
    let output = Command::new(program).args(arguments).output();
    let output = output.unwrap_or_else(|error| panic!("cannot run {program}: {error}; install iproute2 and nftables"));
    assert!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}
