//! What the node's operator decides about all its checks.

use std::time::Duration;

use crate::CheckDefinition;

/// The settings that apply to every check of a node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CheckSettings {
    /// Who may define checks that run a program.
    pub scripts: Scripts,
    /// How much of a check's output is kept, in bytes. A check may ask for less.
    pub output_bytes: usize,
    /// The least time between two writes to the catalog of a check's output alone, which often holds a clock or a
    /// counter. Less keeps the catalog fresher, and costs the servers a write and every watcher a wake each time.
    pub update_interval: Duration,
}

/// Which script and Docker checks may run. They run with the dataplane's own rights.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scripts {
    /// None.
    Off,
    /// Those in config files.
    FromFiles,
    /// Also those registered over HTTP.
    FromAnywhere,
}

/// Where a registration came from. Only those made over the API are stored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Origin {
    File,
    Api,
}

/// What the settings mean for one check.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Policy {
    /// Why it may not run, if it may not.
    pub(crate) ban: Option<&'static str>,
    pub(crate) output_bytes: usize,
    pub(crate) update_interval: Duration,
}

impl Default for CheckSettings {
    fn default() -> Self {
        Self { scripts: Scripts::Off, output_bytes: 4096, update_interval: Duration::from_secs(30) }
    }
}

impl CheckSettings {
    pub(crate) fn policy(&self, check: &CheckDefinition, origin: Origin) -> Policy {
        let ban = match (self.scripts, origin) {
            (Scripts::FromAnywhere, _) | (Scripts::FromFiles, Origin::File) => None,
            (Scripts::Off, Origin::File) => Some("script and Docker checks are off: see enable_local_script_checks"),
            (_, Origin::Api) => Some("script and Docker checks that come over HTTP are off: see enable_script_checks"),
        };
        Policy {
            ban: ban.filter(|_| check.is_script()),
            output_bytes: self.output_bytes.min(check.output_bytes.unwrap_or(usize::MAX)),
            update_interval: self.update_interval,
        }
    }
}
