//! A network, mounts and processes of a test's own, which the kernel removes however the test ends.

use std::os::fd::AsFd;
use std::path::Path;
use std::process::Command;
use std::{env, fs, thread};

use rustix::thread::{LinkNameSpaceType, Uid, move_into_link_name_space, set_thread_uid};

use crate::{Cluster, Launch, Node, Site};

/// Set for the inner run of a test, to the network namespace of the outer one.
const OUTER_NETWORK: &str = "LEGATION_E2E_OUTER_NETWORK";
const NEEDS: &str = "this test needs root, iproute2 and nftables: run e2e/run --all";

const SUBNET: [u8; 3] = [10, 0, 0];
const ROUTER: &str = "10.0.0.254";

/// The test itself runs on the router, so no cut comes between it and a host.
const FIREWALL: &str = "
    table ip faults {
        set cuts { type ipv4_addr . ipv4_addr; }
        set closed { type ipv4_addr . ipv4_addr . inet_service; }
        chain between_hosts {
            type filter hook forward priority filter;
            ip saddr . ip daddr @cuts drop;
            meta l4proto { tcp, udp } ip saddr . ip daddr . th dport @closed drop;
        }
    }";

/// The inside of [`sandboxed`]: a router, with no way out, to which hosts can be added.
pub struct Sandbox(());

/// Runs the current test again in new namespaces, where this calls `test`. What comes before it is done twice.
#[track_caller]
pub fn sandboxed(test: impl FnOnce(&Sandbox)) {
    let network = fs::read_link("/proc/self/ns/net").expect("/proc is mounted");
    if env::var_os(OUTER_NETWORK).is_some_and(|outer| outer != network) {
        return test(&Sandbox::prepare());
    }
    let (name, folder) = (thread::current(), tempfile::tempdir().expect("a temporary folder can be made"));
    let inner = Command::new("unshare")
        .args(["--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"])
        .arg(env::current_exe().expect("the test knows its path"))
        .args(["--exact", name.name().expect("a test's thread has its name"), "--include-ignored"])
        .env(OUTER_NETWORK, network)
        .env("TMPDIR", folder.path())
        .output()
        .unwrap_or_else(|error| panic!("cannot run unshare: {error}; install util-linux"));
    let (report, errors) = (String::from_utf8_lossy(&inner.stdout), String::from_utf8_lossy(&inner.stderr));
    assert!(!report.is_empty(), "{errors}{NEEDS}");
    assert!(report.contains("test result: ok. 1 passed"), "{report}{errors}");
}

impl Sandbox {
    fn prepare() -> Self {
        // `ip netns` keeps its names there.
        run("mount -t tmpfs sandbox /run", []);
        run("ip link set lo up", []);
        run(&format!("ip address add {ROUTER} dev lo"), []);
        run("nft", [FIREWALL]);
        fs::write("/proc/sys/net/ipv4/ip_forward", "1").expect(NEEDS);
        Self(())
    }

    /// Starts the sandbox's one cluster, with each server on a host of its own.
    #[track_caller]
    pub fn cluster(&self, servers: usize) -> Cluster {
        Cluster::start_at(Site::on(SUBNET).expect("a sandbox has one cluster"), servers, |launch| self.host(launch))
    }

    /// Two networks in place of that cluster's. Nothing passes between them but calls to one TCP port, and their answers.
    #[track_caller]
    pub fn two_networks(&self, open_port: u16) -> [Site; 2] {
        run("ip address add 10.0.1.254 dev lo", []);
        for rule in [
            format!("tcp dport {open_port} accept"),
            format!("tcp sport {open_port} accept"),
            "ip saddr 10.0.0.0/24 ip daddr 10.0.1.0/24 drop".into(),
            "ip saddr 10.0.1.0/24 ip daddr 10.0.0.0/24 drop".into(),
        ] {
            run(&format!("nft add rule ip faults between_hosts {rule}"), []);
        }
        [SUBNET, [10, 0, 1]].map(|subnet| Site::on(subnet).expect("the sandbox has no cluster yet"))
    }

    /// Makes a host for a command line of [`Self::cluster`], and returns the command line that runs there.
    #[track_caller]
    pub fn host(&self, launch: Launch) -> Launch {
        let (name, ip) = (launch.name.clone(), launch.ip());
        for command in [
            format!("ip netns add {name}"),
            format!("ip link add name {name} up type veth peer name eth0 netns {name}"),
            format!("ip route add {ip} dev {name}"),
            format!("ip -netns {name} link set lo up"),
            format!("ip -netns {name} link set eth0 up"),
            format!("ip -netns {name} address add {ip} peer {ROUTER} dev eth0"),
            format!("ip -netns {name} route add default via {ROUTER}"),
        ] {
            run(&command, []);
        }
        launch.under(["ip", "netns", "exec", &name])
    }

    /// Calls `act` as this user on a host. The sockets, threads and processes that it makes stay there.
    #[track_caller]
    pub fn on<T: Send>(&self, host: &str, uid: u32, act: impl FnOnce() -> T + Send) -> T {
        let network = fs::File::open(format!("/run/netns/{host}")).expect("the host has been made");
        let moved = || {
            move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network)).expect(NEEDS);
            set_thread_uid(Uid::from_raw(uid)).expect(NEEDS);
            act()
        };
        thread::scope(|scope| scope.spawn(moved).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// Silently drops every packet that one of `from` sends to one of `to`.
    #[track_caller]
    pub fn cut(&self, from: &[&Node], to: &[&Node]) {
        let pairs = from.iter().flat_map(|from| to.iter().map(|to| format!("{} . {}", from.ip(), to.ip())));
        run(&format!("nft add element ip faults cuts {{ {} }}", pairs.collect::<Vec<_>>().join(", ")), []);
    }

    /// Drops for good what `from` sends to one port of `to`, so that it can answer `to` but not call it.
    #[track_caller]
    pub fn close_port(&self, from: &Node, to: &Node, port: u16) {
        run(&format!("nft add element ip faults closed {{ {} . {} . {port} }}", from.ip(), to.ip()), []);
    }

    /// Cuts both ways.
    #[track_caller]
    pub fn split(&self, one: &[&Node], other: &[&Node]) {
        self.cut(one, other);
        self.cut(other, one);
    }

    /// Undoes every cut.
    #[track_caller]
    pub fn heal(&self) {
        run("nft flush set ip faults cuts", []);
    }

    /// Mounts an empty disk of this size at `folder`, which it makes.
    #[track_caller]
    pub fn mount_disk(&self, folder: &Path, bytes: usize) {
        run(&format!("mount -t tmpfs -o size={bytes},X-mount.mkdir disk"), [&folder.to_string_lossy()]);
    }

    /// Changes the size of such a disk.
    #[track_caller]
    pub fn resize_disk(&self, folder: &Path, bytes: usize) {
        run(&format!("mount -o remount,size={bytes}"), [&folder.to_string_lossy()]);
    }
}

/// Runs the words of `command`, followed by `more`.
#[track_caller]
fn run<const N: usize>(command: &str, more: [&str; N]) {
    let words: Vec<_> = command.split(' ').chain(more).collect();
    match Command::new(words[0]).args(&words[1..]).output() {
        Ok(output) => assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr)),
        Err(error) => panic!("cannot run {}: {error}; {NEEDS}", words[0]),
    }
}
