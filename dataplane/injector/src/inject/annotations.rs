//! Reads consul-k8s's annotations, and collects what is wrong with them by name.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    str::FromStr,
};

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Labels;

pub(super) const PREFIX: &str = "consul.hashicorp.com/";

/// Those that a namespace can give its pods, as labels.
const OF_NAMESPACES: [&str; 3] = ["connect-inject", "transparent-proxy", "consul-dns"];

/// Each asks for what every sidecar does.
const ALWAYS_ON: [&str; 4] = [
    "enable-consul-dataplane-as-sidecar",
    "enable-sidecar-proxy-lifecycle",
    "enable-sidecar-proxy-lifecycle-shutdown-drain-listeners",
    "use-proxy-health-check",
];

const NATIVE: &str = "the sidecar is ready before the application starts, and stops after it";
const ONE_PORT: &str = "the merged metrics are on the prometheus-scrape-port";
const OWN_LOGS: &str = "access logs are set in ProxyDefaults";
const WITHOUT_EFFECT: [(&str, &str); 9] = [
    ("connect-inject-mount-volume", "the application has the sidecar's token through the HTTP API"),
    ("consul-sidecar-access-log-enabled", OWN_LOGS),
    ("consul-sidecar-access-log-path", OWN_LOGS),
    ("merged-metrics-port", ONE_PORT),
    ("sidecar-proxy-lifecycle-graceful-port", NATIVE),
    ("sidecar-proxy-lifecycle-graceful-shutdown-path", NATIVE),
    ("sidecar-proxy-lifecycle-graceful-startup-path", NATIVE),
    ("sidecar-proxy-lifecycle-startup-grace-period-seconds", NATIVE),
    ("connect-service-default-port", "a pod has one service, on one port"),
];

const NO_TLS: &str = "metrics are served without TLS";
/// To go on without one of these would do less than was asked, and in silence.
const REFUSED: [(&str, &str); 6] = [
    ("consul-namespace", "pods register in the default namespace"),
    ("gateway-kind", "gateways come from the chart"),
    ("prometheus-ca-file", NO_TLS),
    ("prometheus-ca-path", NO_TLS),
    ("prometheus-cert-file", NO_TLS),
    ("prometheus-key-file", NO_TLS),
];

pub(super) const SCRAPE_PORT: &str = "prometheus-scrape-port";

pub(super) const SERVICE_PORT: &str = "connect-service-port";

/// A pod's annotations, over its namespace's labels, over the injector's defaults. Names have no prefix.
pub(super) struct Annotations<'a> {
    given: BTreeMap<String, (String, Source)>,
    namespace: Option<&'a Labels>,
    asked: BTreeSet<String>,
    faults: Vec<String>,
    warnings: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Default,
    Namespace,
    Pod,
}

impl<'a> Annotations<'a> {
    pub(super) fn new(pod: &Value, namespace: Option<&'a Labels>, defaults: &Labels) -> Self {
        let (asked, faults, warnings) = Default::default();
        let mut all = Self { given: BTreeMap::new(), namespace, asked, faults, warnings };
        all.given.extend(defaults.iter().map(|(name, value)| (name.clone(), (value.clone(), Source::Default))));
        for name in OF_NAMESPACES {
            all.given.extend(label(namespace, name).map(|value| (name.into(), (value.into(), Source::Namespace))));
        }
        let written = pod.pointer("/metadata/annotations").unwrap_or(&Value::Null);
        all.faults.extend((!written.is_null() && !written.is_object()).then(|| "the annotations are not a map".into()));
        for (name, value) in written.as_object().into_iter().flatten() {
            let Some(name) = name.strip_prefix(PREFIX) else { continue };
            all.given.insert(name.into(), (value.as_str().unwrap_or_default().into(), Source::Pod));
            if !value.is_string() && !value.is_null() {
                all.fault(name, format!("put {value} in quotes, since an annotation is text"));
            }
        }
        all
    }

    /// One that is empty counts as absent.
    pub(super) fn text(&mut self, name: &str) -> Option<String> {
        self.asked.insert(name.into());
        Some(self.given.get(name)?.0.trim().to_owned()).filter(|text| !text.is_empty())
    }

    pub(super) fn with<T, E: Display>(&mut self, name: &str, parse: impl FnOnce(&str) -> Result<T, E>) -> Option<T> {
        parse(&self.text(name)?).map_err(|error| self.fault(name, error)).ok()
    }

    pub(super) fn switch(&mut self, name: &str) -> Option<bool> {
        self.with(name, parse_switch)
    }

    pub(super) fn number<T: FromStr>(&mut self, name: &str, expected: &str) -> Option<T> {
        self.with(name, |text| text.parse().map_err(|_| format!("{text:?} is not {expected}")))
    }

    pub(super) fn json<T: DeserializeOwned>(&mut self, name: &str) -> Option<T> {
        self.with(name, |text| {
            serde_json::from_str(text).map_err(|error| format!("this is not the JSON it takes: {error}"))
        })
    }

    /// The items between commas or line ends.
    pub(super) fn list<T, E: Display>(&mut self, name: &str, parse: impl Fn(&str) -> Result<T, E>) -> Vec<T> {
        let text = self.text(name).unwrap_or_default();
        let items = text.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty());
        items.filter_map(|item| parse(item).map_err(|error| self.fault(name, error)).ok()).collect()
    }

    /// Those that start with `start`, by the rest of their names.
    pub(super) fn starting_with(&mut self, start: &str) -> BTreeMap<String, String> {
        let found =
            self.given.iter().filter_map(|(name, (value, _))| Some((name.strip_prefix(start)?.into(), value.clone())));
        let found: BTreeMap<String, _> = found.collect();
        self.asked.extend(found.keys().map(|rest| format!("{start}{rest}")));
        found
    }

    pub(super) fn is_on_pod(&self, name: &str) -> bool {
        self.given.get(name).is_some_and(|(_, source)| *source == Source::Pod)
    }

    /// No pod overrules that, since the API server does not show the webhook such a namespace's pods.
    pub(super) fn is_off_for_namespace(&self, name: &str) -> bool {
        label(self.namespace, name) == Some("false")
    }

    pub(super) fn fault(&mut self, name: &str, fault: impl Display) {
        self.faults.push(format!("{}: {fault}", self.place(name)));
    }

    /// A fault of the pod itself.
    pub(super) fn refuse_pod(&mut self, fault: String) {
        self.faults.push(fault);
    }

    pub(super) fn warn(&mut self, warning: String) {
        self.warnings.push(warning);
    }

    /// Warns if the pod itself gives it.
    pub(super) fn ignore(&mut self, name: &str, reason: &str) {
        self.asked.insert(name.into());
        if self.is_on_pod(name) {
            self.warn(format!("{} has no effect: {reason}", self.place(name)));
        }
    }

    pub(super) fn has_faults(&self) -> bool {
        !self.faults.is_empty()
    }

    /// Accounts for those that nothing has read, and gives the warnings.
    pub(super) fn finish(mut self) -> Result<Vec<String>, Vec<String>> {
        // A copy of a pod that had a sidecar has it.
        self.text("connect-inject-status");
        for name in ALWAYS_ON {
            if self.switch(name) == Some(false) {
                self.ignore(name, "it is always so");
            }
        }
        WITHOUT_EFFECT.into_iter().for_each(|(name, reason)| self.ignore(name, reason));
        for (name, reason) in REFUSED {
            self.with(name, |_| Err::<(), _>(format!("this is not supported: {reason}")));
        }
        for name in Vec::from_iter(self.given.keys().filter(|name| !self.asked.contains(*name)).cloned()) {
            let is_close = |known: &&String| strsim::damerau_levenshtein(known, &name.to_ascii_lowercase()) <= 2;
            match self.asked.iter().find(is_close).cloned() {
                Some(known) => self.fault(&name, format!("there is no such annotation; did you mean {known}?")),
                None if self.is_on_pod(&name) => self.ignore(&name, "there is no such annotation"),
                None => self.fault(&name, "there is no such annotation"),
            }
        }
        if self.has_faults() { Err(self.faults) } else { Ok(self.warnings) }
    }

    fn place(&self, name: &str) -> String {
        let name_shown = name.escape_debug();
        match self.given.get(name) {
            Some((_, Source::Default)) => format!("--default {name_shown}"),
            Some((_, Source::Namespace)) => format!("the namespace's label {PREFIX}{name_shown}"),
            Some((_, Source::Pod)) | None => format!("{PREFIX}{name_shown}"),
        }
    }
}

fn label<'a>(labels: Option<&'a Labels>, name: &str) -> Option<&'a str> {
    labels?.get(&format!("{PREFIX}{name}")).map(String::as_str)
}

fn parse_switch(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "t" | "1" => Ok(true),
        "false" | "f" | "0" => Ok(false),
        _ => Err(format!("{text:?} is neither true nor false")),
    }
}
