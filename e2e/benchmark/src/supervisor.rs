//! Gives each scenario a process group and a folder of its own.
//!
//! A panic aborts, so a scenario that fails cannot end what it started.

use std::process::ExitCode;
use std::{env, fs, thread};

use legation_host::StopSignals;
use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;
use tokio::process::Command;

use crate::link_bytes;
use crate::options::Options;
use crate::scenarios::Scenario;

/// Runs the chosen scenarios in turn. One that fails does not stop the rest.
pub(crate) async fn run(options: &Options) -> ExitCode {
    let program = env::current_exe().expect("the program knows its path");
    let binaries = env::var_os("LEGATION_BIN").map_or_else(|| program.with_file_name(""), Into::into);
    let binaries = std::path::absolute(binaries).expect("LEGATION_BIN is a path");
    let mut signals = StopSignals::install().expect("signals can be caught");
    let mut outcome = ExitCode::SUCCESS;
    println!("{}; scale {}.", machine(), options.scale);

    for scenario in if options.scenarios.is_empty() { Scenario::USUAL } else { &options.scenarios } {
        let folder = TempDir::with_prefix("legation-benchmark-").expect("a temporary folder can be made");
        let mut command = match scenario {
            Scenario::Fanout | Scenario::Templates => link_bytes::in_own_network(&program),
            _ => Command::new(&program),
        };
        command.args(["--worker", &scenario.to_string()]).args(env::args_os().skip(1));
        command.env("TMPDIR", folder.path()).env("LEGATION_BIN", &binaries).process_group(0);
        let mut worker = command.spawn().expect("a scenario starts; some need unshare, from util-linux");
        let group = worker.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)).expect("it has not been waited for");
        let status = tokio::select! {
            status = worker.wait() => Some(status.expect("a child can be waited for")),
            () = signals.next() => None,
        };
        // The group is empty unless the scenario was cut short.
        let _ = kill_process_group(group, Signal::KILL);
        let Some(status) = status else {
            let _ = worker.wait().await;
            return ExitCode::FAILURE;
        };
        if !status.success() {
            outcome = ExitCode::FAILURE;
            eprintln!("{scenario} failed ({status})");
            if fs::read_dir(folder.path()).is_ok_and(|mut left| left.next().is_some()) {
                eprintln!("its logs are in {}", folder.keep().display());
            }
        }
    }
    outcome
}

fn machine() -> String {
    let processors = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = processors.lines().find_map(|line| Some(line.strip_prefix("model name")?.split_once(':')?.1.trim()));
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let load = fs::read_to_string("/proc/loadavg").unwrap_or_default();
    let load = load.split(' ').next().unwrap_or_default();
    format!("{cores} cores of {}, with a load of {load} at the start", model.unwrap_or(env::consts::ARCH))
}
