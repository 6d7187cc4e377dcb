//! The programs that change a network namespace.

use std::{
    ffi::OsString,
    fmt,
    io::Write,
    path::Path,
    process::{Command, Stdio},
};

use super::rules::{self, CHAINS, Rules};
use crate::{Error, Result, report};

/// The kernel refuses a connection that has no route, before the rules can redirect it. It needs a source too.
const ROUTE: [&str; 5] = ["240.0.0.0/4", "dev", "lo", "src", "127.0.0.1"];
const FIRST_VIRTUAL_IP: &str = "240.0.0.1";

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Backend {
    Nftables,
    Iptables,
}

impl Backend {
    /// What it is given in a namespace that has none of the rules yet.
    pub(super) fn script(self, rules: &Rules) -> String {
        match self {
            Self::Nftables => rules::for_nftables(rules),
            Self::Iptables => rules::for_iptables(rules, &missing_jumps("")),
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Nftables => "nftables",
            Self::Iptables => "iptables",
        })
    }
}

/// The file of a network namespace, or none for this process's own.
pub(super) struct Namespace<'a>(Option<&'a Path>);

impl<'a> Namespace<'a> {
    pub(super) fn at(file: Option<&'a Path>) -> Result<Self> {
        if let Some(file) = file {
            file.metadata().map_err(Error::io(format_args!("cannot use the network namespace {}", file.display())))?;
        }
        Ok(Self(file))
    }

    /// The first backend that works here.
    pub(super) fn backend(&self) -> Result<Backend> {
        let Err(nftables) = self.nftables_tables() else { return Ok(Backend::Nftables) };
        let Err(iptables) = self.iptables_rules() else { return Ok(Backend::Iptables) };
        Err(Error::Refused(format!(
            "no firewall can be used: install nftables or iptables, and run this with CAP_NET_ADMIN\n{nftables}\n{iptables}"
        )))
    }

    /// Replaces the rules in one step. Any that the other backend holds go afterwards, so there is no gap.
    pub(super) fn install(&self, backend: Backend, rules: &Rules) -> Result<()> {
        match backend {
            Backend::Nftables => self.nft(&rules::for_nftables(rules)).and_then(|()| self.remove_from_iptables())?,
            Backend::Iptables => {
                self.iptables_restore(&rules::for_iptables(rules, &missing_jumps(&self.iptables_rules()?)))?;
                self.remove_table(rules::TABLE)?;
            }
        }
        if self.run("ip", &["route", "get", FIRST_VIRTUAL_IP], "").is_err()
            && let Err(error) = self.route("replace")
        {
            report::warn(format_args!("virtual IPs work only if {} has a route, and {error}", ROUTE[0]));
        }
        Ok(())
    }

    /// Installs the rules that close IPv6, or else removes them.
    pub(super) fn treat_ipv6(&self, closure: Option<&str>) -> Result<()> {
        if let Some(script) = closure {
            return self.nft(script);
        }
        self.remove_table(rules::IPV6_TABLE)?;
        if self.run("ip", &["-6", "address", "show", "scope", "global"], "").is_ok_and(|shown| !shown.is_empty()) {
            report::warn(
                "there is an IPv6 address here, and IPv6 is not redirected: it goes past the proxy, unless --close-ipv6",
            );
        }
        Ok(())
    }

    pub(super) fn remove(&self) -> Result<()> {
        self.backend()?;
        [rules::TABLE, rules::IPV6_TABLE].into_iter().try_for_each(|table| self.remove_table(table))?;
        self.remove_from_iptables()?;
        // It fails if the route was never needed.
        self.route("delete").ok();
        Ok(())
    }

    /// A backend that does not work here has no rules to remove.
    fn remove_table(&self, table: &str) -> Result<()> {
        let has_table = self.nftables_tables().is_ok_and(|tables| tables.lines().any(|it| it.ends_with(table)));
        if has_table { self.nft(&rules::nftables_removal(table)) } else { Ok(()) }
    }

    fn remove_from_iptables(&self) -> Result<()> {
        let (present, mut removals) = (self.iptables_rules().unwrap_or_default(), String::new());
        for (from, chain) in CHAINS {
            let jumps = present.lines().filter(|line| *line == jump(from, chain));
            removals.extend(jumps.map(|_| format!("-D {from} -j {chain}\n")));
            if present.lines().any(|line| line.strip_prefix("-N ") == Some(chain)) {
                removals.push_str(&format!("-F {chain}\n-X {chain}\n"));
            }
        }
        if removals.is_empty() { Ok(()) } else { self.iptables_restore(&format!("*nat\n{removals}COMMIT\n")) }
    }

    fn nftables_tables(&self) -> Result<String> {
        self.run("nft", &["list", "tables"], "")
    }

    fn iptables_rules(&self) -> Result<String> {
        self.run("iptables", &["--wait", "-t", "nat", "-S"], "")
    }

    fn nft(&self, script: &str) -> Result<()> {
        self.run("nft", &["-f", "-"], script).map(drop)
    }

    fn iptables_restore(&self, script: &str) -> Result<()> {
        self.run("iptables-restore", &["--wait", "--noflush"], script).map(drop)
    }

    fn route(&self, verb: &str) -> Result<()> {
        self.run("ip", &[&["route", verb][..], &ROUTE[..]].concat(), "").map(drop)
    }

    /// What a program prints, given this input.
    fn run(&self, program: &str, arguments: &[&str], input: &str) -> Result<String> {
        let mut command = Command::new(if self.0.is_some() { "nsenter" } else { program });
        if let Some(file) = self.0 {
            let mut flag = OsString::from("--net=");
            flag.push(file);
            command.arg(flag).args(["--", program]);
        }
        let failed = Error::io(format!("cannot run {}", command.get_program().display()));
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(&failed)?;
        if let Some(mut stdin) = child.stdin.take() {
            // A program that stops reading says why by itself.
            stdin.write_all(input.as_bytes()).ok();
        }
        let output = child.wait_with_output().map_err(&failed)?;
        if !output.status.success() {
            return Err(Error::Refused(format!(
                "{program} failed: {}",
                String::from_utf8_lossy(&output.stderr).trim()
            )));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into())
    }
}

fn jump(from: &str, chain: &str) -> String {
    format!("-A {from} -j {chain}")
}

/// The jumps to the chains, less those among the rules that `iptables -S` has listed.
fn missing_jumps(present: &str) -> String {
    let jumps = CHAINS.into_iter().map(|(from, chain)| jump(from, chain));
    jumps.filter(|jump| !present.lines().any(|line| line == jump)).map(|jump| jump + "\n").collect()
}
