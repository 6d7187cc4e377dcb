//! Gives a pod its sidecar. It does no I/O, so the webhook and `injector inject` cannot differ.
//!
//! The pod is read into types and changed as JSON, so that a field which this release does not know is kept.

mod annotations;
mod containers;
mod metrics;
mod pod;
mod ports;
mod probes;
mod redirection;
mod resources;
mod service;
mod settings;
#[cfg(test)]
pub(crate) mod tests;
mod upstreams;

use std::collections::BTreeMap;

use legation_link::CaPin;
use serde::Deserialize;
use serde_json::{Value, json};

use self::{
    annotations::{Annotations, PREFIX},
    metrics::Metrics,
    pod::Pod,
    probes::Relayed,
    redirection::Redirection,
    service::Service,
};
use crate::error::{Error, Result};

/// The key of a ConfigMap that holds the pin.
pub(crate) const CA_PIN_KEY: &str = "ca-pin";
const INJECT: &str = "connect-inject";
/// `localhost` is no registry, so nothing that a stranger has published under this name is ever pulled.
const DEFAULT_IMAGE: &str = concat!("localhost/legation/dataplane:", env!("CARGO_PKG_VERSION"));

pub(crate) type Labels = BTreeMap<String, String>;

#[derive(clap::Args)]
#[command(next_help_heading = "Sidecars")]
pub(crate) struct InjectorFlags {
    /// The image that has the dataplane and Envoy
    #[arg(long, default_value = DEFAULT_IMAGE)]
    image: String,
    /// When to pull it
    #[arg(long, value_name = "POLICY", default_value = "IfNotPresent", value_parser = ["Always", "IfNotPresent", "Never"])]
    image_pull_policy: String,
    /// A server, or a DNS name for several; may be repeated
    #[arg(long, value_name = "HOST[:PORT]", default_value = "legation-server.legation.svc")]
    server: Vec<String>,
    /// What sidecars know the servers by [default: ca-pin of the ConfigMap legation-ca-pin, in each pod's namespace]
    #[arg(long, value_name = "sha256:HEX", env = "LEGATION_CA_PIN")]
    ca_pin: Option<CaPin>,
    /// The auth method by which they log in
    #[arg(long, value_name = "NAME", default_value = "kubernetes")]
    login_method: String,
    /// The audience of the tokens that they log in with
    #[arg(long, value_name = "NAME", default_value = "legation")]
    audience: String,
    /// An annotation, without its prefix, for the pods that lack it; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    default: Vec<(String, String)>,
}

pub(crate) struct Injector {
    flags: InjectorFlags,
    defaults: Labels,
}

/// What is known of a pod's namespace.
#[derive(Clone, Copy, Default)]
pub(crate) struct Namespace<'a> {
    pub(crate) labels: Option<&'a Labels>,
    /// Its pods get a sidecar unless they, or its labels, say otherwise.
    pub(crate) is_opted_in: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Outcome {
    NotAsked,
    AlreadyInjected,
    Injected { warnings: Vec<String> },
}

/// What the annotations come to.
struct Plan<'a> {
    flags: &'a InjectorFlags,
    service: Service,
    redirection: Option<Redirection>,
    metrics: Metrics,
    relayed: Vec<Relayed>,
}

impl InjectorFlags {
    /// A bad default is found now, and not by every pod.
    pub(crate) fn build(self) -> Result<Injector> {
        let injector = Injector { defaults: self.default.iter().cloned().collect(), flags: self };
        let container = json!({"name": "any", "ports": [{"name": "http", "containerPort": 8080}]});
        let mut pod = json!({"metadata": {"annotations": {format!("{PREFIX}{INJECT}"): "true"}}, "spec": {"containers": [container]}});
        match injector.inject(&mut pod, Namespace::default()) {
            Ok(_) => Ok(injector),
            Err(faults) => Err(Error::Invalid(faults.join("\n"))),
        }
    }
}

impl Injector {
    /// Changes a pod, or a pod's template. With any fault it gives them all, and changes nothing.
    pub(crate) fn inject(&self, written: &mut Value, namespace: Namespace) -> Result<Outcome, Vec<String>> {
        let mut annotations = Annotations::new(written, namespace.labels, &self.defaults);
        let is_asked = annotations.switch(INJECT).unwrap_or(namespace.is_opted_in);
        if annotations.is_off_for_namespace(INJECT) || (!is_asked && !annotations.has_faults()) {
            return Ok(Outcome::NotAsked);
        }
        let pod = Pod::deserialize(&*written).map_err(|error| vec![format!("this is not a pod: {error}")])?;
        if pod.spec.init_containers.iter().any(|container| container.name == containers::SIDECAR) {
            return Ok(Outcome::AlreadyInjected);
        }
        if pod.spec.host_network {
            if !annotations.is_on_pod(INJECT) {
                return Ok(Outcome::NotAsked);
            }
            annotations.fault(INJECT, "a pod with hostNetwork cannot have a sidecar: its ports are the node's");
        }

        let service = Service::read(&mut annotations, &pod);
        let metrics = Metrics::read(&mut annotations, &pod, service.port);
        let redirection = Redirection::read(&mut annotations, &pod);
        let relayed = redirection.as_ref().map(|it| probes::relayed(&mut annotations, &pod, it)).unwrap_or_default();
        let plan = Plan { flags: &self.flags, service, redirection, metrics, relayed };
        ports::require_distinct(&mut annotations, &pod, &plan);
        let settings = settings::of_dataplane(&mut annotations, &pod, &plan);
        let additions = containers::Additions::read(&mut annotations, &pod, &plan);
        let warnings = annotations.finish()?;

        plan.relayed.iter().for_each(|probe| probe.rewrite(written, plan.metrics.admin_port));
        additions.add_to(written);
        let marks = [
            (containers::SETTINGS.into(), settings.to_string()),
            (format!("{PREFIX}{INJECT}-status"), "injected".into()),
        ];
        for (name, value) in marks.into_iter().chain(plan.metrics.for_prometheus()) {
            written["metadata"]["annotations"][name] = value.into();
        }
        Ok(Outcome::Injected { warnings })
    }
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE, such as transparent-proxy=false")?;
    Ok((name.trim_start_matches(PREFIX).into(), value.into()))
}
