//! The calls that are specific to Linux.

use std::{
    fs, io,
    os::{fd::AsFd, unix::fs::MetadataExt},
    path::Path,
};

use rustix::{
    fs::{Mode, getxattr},
    net::sockopt::{self, Ipv4PathMtuDiscovery},
    process::{self, Pid, Resource, Rlimit, Signal},
};

/// The running program, even if an upgrade has since replaced its file.
pub const OWN_EXECUTABLE: &str = "/proc/self/exe";

/// The machine's name.
pub fn hostname() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// A value that changes when the machine boots, if the system offers one.
pub fn boot_id() -> Option<String> {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").ok().map(|id| id.trim().to_owned())
}

/// How much of this process is in memory, in bytes, if the system says.
pub fn resident_bytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let size = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(size.strip_suffix("kB")?.trim().parse::<u64>().ok()? * 1024)
}

/// Whether this process ignores a signal, as it does SIGHUP under `nohup`, and SIGQUIT in a script's background.
pub fn ignores(signal: Signal) -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_some_and(|signals| signals & (1 << (signal.as_raw() - 1)) != 0)
}

/// Raises the limit on open files as far as it may go, since each blocking query or TCP link holds a socket.
pub fn raise_open_file_limit() {
    let maximum = process::getrlimit(Resource::Nofile).maximum;
    if let Err(error) = process::setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}

/// Lets a UDP socket send IPv4 datagrams that are larger than the path allows, in fragments.
pub fn allow_ipv4_fragments(socket: impl AsFd) -> io::Result<()> {
    Ok(sockopt::set_ip_mtu_discover(socket, Ipv4PathMtuDiscovery::WANT)?)
}

/// Has the kernel kill this process when the *thread* that started it ends. The setting outlasts `exec`, except
/// of a program that has a [`privilege_of`] its own.
///
/// Fails if `parent` has died already, when no signal would come.
pub fn die_with_parent(parent: u32) -> io::Result<()> {
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    if i64::from(Pid::as_raw(process::getppid())) == i64::from(parent) {
        Ok(())
    } else {
        Err(io::Error::other("the parent process has ended"))
    }
}

/// What the file has that gives privileges to a process that executes it, if anything.
pub fn privilege_of(program: &Path) -> Option<&'static str> {
    let mode = Mode::from_raw_mode(fs::metadata(program).ok()?.mode());
    if mode.contains(Mode::SUID) {
        Some("the setuid bit")
    } else if mode.contains(Mode::SGID | Mode::XGRP) {
        Some("the setgid bit")
    } else {
        // With no room for the value, the call gives its size.
        getxattr(program, "security.capability", &mut [0u8; 0][..]).ok().map(|_| "file capabilities")
    }
}
