//! The service that a pod registers.

use std::collections::BTreeMap;

use legation_proto::Problems;
use serde_json::{Map, Value, json};

use super::{
    annotations::{Annotations, SERVICE_PORT},
    pod::Pod,
    ports::PUBLIC,
    probes,
    upstreams::{self, Upstream},
};

const NAME: &str = "connect-service";
const TAGS: &str = "service-tags";
const META: &str = "service-meta-";
const ONE_SERVICE: &str = "a pod has one service, on one port";

pub(super) struct Service {
    pub(super) name: String,
    /// A pod that only calls others has none.
    pub(super) port: Option<u16>,
    pub(super) upstreams: Vec<Upstream>,
    tags: Vec<String>,
    meta: BTreeMap<String, String>,
    /// Its readiness probes.
    pub(super) checks: Vec<Value>,
    proxy_config: Map<String, Value>,
}

impl Service {
    pub(super) fn read(annotations: &mut Annotations, pod: &Pod) -> Self {
        let port = annotations
            .with(SERVICE_PORT, |text| if text.contains(',') { Err(ONE_SERVICE.into()) } else { pod.port(text) });
        let port = port.or_else(|| pod.spec.containers.first()?.tcp_ports().next());
        Self {
            name: name(annotations, pod),
            port,
            upstreams: annotations.list(upstreams::ANNOTATION, Upstream::parse),
            tags: annotations.with(TAGS, tags).unwrap_or_default(),
            meta: meta(annotations),
            checks: probes::checks(annotations, pod),
            proxy_config: annotations.json("proxy-config-map").unwrap_or_default(),
        }
    }

    /// As a dataplane's file has it. The mode is always said, since the defaults cannot know of the pod's firewall.
    pub(super) fn definition(&self, is_transparent: bool) -> Value {
        let Self { name, port, upstreams, tags, meta, checks, proxy_config } = self;
        // It registers before its application starts, so it needs some check.
        let listening =
            |port| json!({"name": "Listening", "tcp": format!("{}:{port}", probes::LOCALHOST), "interval": "10s"});
        let checks = if checks.is_empty() { &Vec::from_iter(port.map(listening)) } else { checks };
        let mode = if is_transparent { "transparent" } else { "direct" };
        let proxy = json!({"mode": mode, "upstreams": upstreams, "config": proxy_config});
        let connect = json!({"sidecar_service": {"port": PUBLIC, "proxy": proxy}});
        json!({"name": name, "port": port.unwrap_or(0), "tags": tags, "meta": meta, "checks": checks, "connect": connect})
    }
}

fn name(annotations: &mut Annotations, pod: &Pod) -> String {
    let asked = annotations.with(NAME, |text| {
        let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        match text {
            _ if text.contains(',') => Err(ONE_SERVICE.into()),
            _ if is_plain && text.len() <= 63 => Ok(text.to_owned()),
            _ => Err(format!("{text:?} is not a service's name: use up to 63 letters, digits, dashes and underscores")),
        }
    });
    let first_container = || Some(pod.spec.containers.first()?.name.clone());
    let name = asked.or_else(|| pod.own_account().map(Into::into)).or_else(first_container).unwrap_or_default();
    // Other binding rules than the chart's may allow it, so it is no fault.
    if pod.own_account().is_none_or(|account| !account.eq_ignore_ascii_case(&name)) {
        annotations.warn(format!("to be the service {name:?}, the pod needs a serviceAccountName of that name"));
    }
    name
}

/// A backslash keeps a comma within a tag.
fn tags(text: &str) -> Result<Vec<String>, &'static str> {
    let mut tags = Vec::<String>::new();
    for piece in text.split(',') {
        match tags.last_mut().filter(|tag| tag.ends_with('\\')) {
            Some(tag) => tag.replace_range(tag.len() - 1.., &format!(",{piece}")),
            None => tags.push(piece.into()),
        }
    }
    tags.iter().map(|tag| tag.trim()).filter(|tag| !tag.is_empty()).map(|tag| literal(tag).map(Into::into)).collect()
}

fn meta(annotations: &mut Annotations) -> BTreeMap<String, String> {
    let meta = annotations.starting_with(META);
    for (key, value) in &meta {
        let mut problems = Problems::default();
        problems.meta(&[(key.clone(), value.clone())].into());
        for problem in problems.into_messages().into_iter().chain(literal(value).err().map(Into::into)) {
            annotations.fault(&format!("{META}{key}"), problem);
        }
    }
    meta
}

fn literal(text: &str) -> Result<&str, &'static str> {
    if text == "$POD_NAME" { Err("$POD_NAME is not filled in: the node's meta has it, as pod-name") } else { Ok(text) }
}
