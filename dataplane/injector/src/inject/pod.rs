//! The parts of a pod that are read.

use std::{collections::BTreeMap, num::NonZeroU16};

use k8s_openapi::{
    api::core::v1::{ContainerPort, Lifecycle, Probe},
    apimachinery::pkg::util::intstr::IntOrString,
};
use serde::{Deserialize, Deserializer, de::IgnoredAny};

#[derive(Deserialize)]
pub(super) struct Pod {
    /// It is read so that the annotations are known to be a map, before any is added.
    #[serde(default, rename = "metadata")]
    _metadata: Option<BTreeMap<String, serde_json::Value>>,
    pub(super) spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Spec {
    pub(super) containers: Vec<Container>,
    #[serde(deserialize_with = "or_default")]
    pub(super) init_containers: Vec<Container>,
    #[serde(deserialize_with = "or_default")]
    pub(super) volumes: Vec<Named>,
    service_account_name: Option<String>,
    /// The older name of the last.
    service_account: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub(super) host_network: bool,
    pub(super) enable_service_links: Option<bool>,
    #[serde(deserialize_with = "or_default")]
    security_context: SecurityContext,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Container {
    pub(super) name: String,
    #[serde(deserialize_with = "or_default")]
    pub(super) ports: Vec<ContainerPort>,
    pub(super) readiness_probe: Option<Probe>,
    pub(super) liveness_probe: Option<Probe>,
    pub(super) startup_probe: Option<Probe>,
    pub(super) lifecycle: Option<Lifecycle>,
    restart_policy: Option<IgnoredAny>,
    #[serde(deserialize_with = "or_default")]
    security_context: SecurityContext,
}

#[derive(Deserialize)]
pub(super) struct Named {
    pub(super) name: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SecurityContext {
    run_as_user: Option<u32>,
}

impl Pod {
    /// Each container that runs for the pod's whole life, with the JSON pointer to it.
    pub(super) fn running(&self) -> impl Iterator<Item = (String, &Container)> {
        let main = self.spec.containers.iter().enumerate().map(|(at, it)| (format!("/spec/containers/{at}"), it));
        let sidecars = self.spec.init_containers.iter().enumerate().filter(|(_, it)| it.restart_policy.is_some());
        main.chain(sidecars.map(|(at, it)| (format!("/spec/initContainers/{at}"), it)))
    }

    /// Its service account, unless that is the namespace's default one.
    pub(super) fn own_account(&self) -> Option<&str> {
        let account = self.spec.service_account_name.as_deref().or(self.spec.service_account.as_deref());
        account.filter(|account| !["", "default"].contains(account))
    }

    /// A port by its number, or by its name in any container.
    pub(super) fn port(&self, text: &str) -> Result<u16, String> {
        let named = || self.running().find_map(|(_, container)| container.port(&IntOrString::String(text.into())));
        let port = text.parse().ok().map(NonZeroU16::get).or_else(named);
        port.ok_or_else(|| format!("{text:?} is neither a port from 1 to 65535 nor the name of a container's port"))
    }

    /// The first container that is said to run as this user.
    pub(super) fn container_of_user(&self, uid: u32) -> Option<&Container> {
        let user = |it: &Container| it.security_context.run_as_user.or(self.spec.security_context.run_as_user);
        self.spec.containers.iter().chain(&self.spec.init_containers).find(|container| user(container) == Some(uid))
    }
}

impl Container {
    pub(super) fn port(&self, port: &IntOrString) -> Option<u16> {
        let number = match port {
            IntOrString::Int(number) => *number,
            IntOrString::String(name) => self.ports.iter().find(|it| it.name.as_ref() == Some(name))?.container_port,
        };
        number.try_into().ok()
    }

    pub(super) fn tcp_ports(&self) -> impl Iterator<Item = u16> {
        let tcp = self.ports.iter().filter(|port| port.protocol.as_deref().is_none_or(|protocol| protocol == "TCP"));
        tcp.filter_map(|port| port.container_port.try_into().ok())
    }
}

/// Templates often leave a key with nothing after it.
fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(field: D) -> Result<T, D::Error> {
    Ok(Option::<T>::deserialize(field)?.unwrap_or_default())
}
