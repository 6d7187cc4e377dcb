//! Probes that are sent when someone asks, for a prober that cannot get past the proxy to the application.

use std::{collections::BTreeMap, sync::Arc};

use legation_hcl::{Fields, Input};
use legation_proto::Health;

use super::{Prober, docker};
use crate::definition::{DEFAULT_TIMEOUT, Probe, Target, Thresholds};

/// The `probes` of a configuration, by name.
#[derive(Clone, Debug, Default)]
pub struct NamedProbes(Arc<BTreeMap<String, Probe>>);

impl NamedProbes {
    /// Each is served on the admin port at this path, followed by its name.
    pub const PATH: &str = "/probes/";
    /// The probes of that port that every dataplane has.
    pub const BUILT_IN: [&str; 3] = ["/health", "/ready", "/serving"];

    /// Reads a block whose keys are the names.
    pub fn read(input: &Input) -> Option<Self> {
        let probes = input.map(|probe| probe.fields(|fields| network_probe(fields, probe))?)?;
        let is_plain = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte));
        match probes.keys().find(|name| !is_plain(name)) {
            Some(name) => input.fail(format!("{name:?} cannot end a path: use letters, digits and - _ . /")),
            None => Some(Self(Arc::new(probes))),
        }
    }

    /// Sends one, and gives the reason if it does not pass. A name that is not defined gives `None`.
    pub async fn send(&self, name: &str) -> Option<Result<(), String>> {
        // No output is kept, since whoever asks has passed no intention.
        let verdict = Prober::new("").once(self.0.get(name)?, 0, &mut docker::Runs::default()).await;
        Some(if verdict.status == Health::Passing { Ok(()) } else { Err(verdict.output) })
    }
}

fn network_probe(fields: &mut Fields, input: &Input) -> Option<Probe> {
    let timeout = fields.optional("timeout").unwrap_or(DEFAULT_TIMEOUT);
    match <[Target; 1]>::try_from(Target::read_all(fields)) {
        Ok([target]) if !target.starts_a_process() => {
            Some(Probe { target, interval: timeout, timeout, thresholds: Thresholds::default() })
        }
        _ => input.fail("a probe needs exactly one of `http`, `tcp`, `udp`, `grpc` and `h2ping`"),
    }
}
