//! The `UpstreamConfig` of a service's defaults.

use std::collections::BTreeSet;

use legation_proto::{Problems, names::fold};

use crate::mesh::{
    PassiveHealthCheck, UpstreamConfig, UpstreamSettings,
    routing::{duration, label, service_name},
};

impl UpstreamConfig {
    pub(super) fn find_problems(&self, problems: &mut Problems) {
        let mut seen = BTreeSet::new();
        for (number, settings) in self.overrides.iter().enumerate() {
            let at = format!("UpstreamConfig.Overrides[{number}]");
            service_name(&format!("{at}.Name"), &settings.name, problems);
            problems
                .require(seen.insert(settings.upstream()), || format!("{at} is for the upstream of an earlier one"));
            settings.find_problems(&at, problems);
        }
        if let Some(settings) = &self.defaults {
            problems.require(settings.upstream().iter().all(String::is_empty), || {
                "UpstreamConfig.Defaults is for every upstream, so it takes no Name, Namespace, Partition or Peer"
                    .into()
            });
            settings.find_problems("UpstreamConfig.Defaults", problems);
        }
    }
}

impl UpstreamSettings {
    fn upstream(&self) -> [String; 4] {
        [&self.name, &self.namespace, &self.partition, &self.peer].map(|name| fold(name))
    }

    fn find_problems(&self, at: &str, problems: &mut Problems) {
        label(&format!("{at}.Peer"), &self.peer, problems);
        self.passive_health_check.iter().for_each(|passive| passive.find_problems(at, problems));
    }
}

impl PassiveHealthCheck {
    pub(in crate::mesh) fn find_problems(&self, at: &str, problems: &mut Problems) {
        let at = format!("{at}.PassiveHealthCheck");
        duration(&format!("{at}.Interval"), self.interval, problems);
        duration(&format!("{at}.BaseEjectionTime"), self.base_ejection_time, problems);
        for (field, percent) in [
            ("EnforcingConsecutive5xx", self.enforcing_consecutive5xx),
            ("MaxEjectionPercent", self.max_ejection_percent),
        ] {
            problems.require(percent.is_none_or(|percent| percent <= 100), || format!("{at}.{field} is over 100"));
        }
    }
}
