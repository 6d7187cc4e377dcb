//! The upstreams that get a local port.

use std::num::NonZeroU16;

use serde::Serialize;
use serde_json::{Value, json};

pub(super) const ANNOTATION: &str = "connect-service-upstreams";

#[derive(Default, Serialize)]
pub(super) struct Upstream {
    destination_type: &'static str,
    destination_name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    destination_namespace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    destination_partition: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    destination_peer: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    datacenter: Option<String>,
    pub(super) local_bind_port: u16,
}

impl Upstream {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        Self::from_parts(&Vec::from_iter(text.split(':').map(str::trim))).ok_or_else(|| {
            format!(
                "{text:?} is not NAME:PORT[:DATACENTER], NAME.svc[.NAMESPACE.ns][.PEER.peer|.PARTITION.ap|.DATACENTER.dc]:PORT \
                 or prepared_query:NAME:PORT"
            )
        })
    }

    fn from_parts(parts: &[&str]) -> Option<Self> {
        if parts.iter().any(|part| part.is_empty() || part.contains(char::is_whitespace)) {
            return None;
        }
        let named =
            |destination_type, name: &str| Self { destination_type, destination_name: name.into(), ..Self::default() };
        let (upstream, port) = match *parts {
            ["prepared_query", name, port] => (named("prepared_query", name), port),
            [name, port] if is_labelled(name) => {
                let words = Vec::from_iter(name.split('.'));
                (named("service", words[0]).labelled(&words[2..])?, port)
            }
            [name, port] => (named("service", name), port),
            [name, port, datacenter] if !is_labelled(name) => {
                (Self { datacenter: Some(datacenter.into()), ..named("service", name) }, port)
            }
            _ => return None,
        };
        Some(Self { local_bind_port: port.parse::<NonZeroU16>().ok()?.get(), ..upstream })
    }

    fn labelled(mut self, words: &[&str]) -> Option<Self> {
        for pair in words.chunks(2) {
            let place = match *pair {
                ["", _] => return None,
                [_, "ns"] => &mut self.destination_namespace,
                [_, "ap"] => &mut self.destination_partition,
                [_, "peer"] => &mut self.destination_peer,
                [_, "dc"] => &mut self.datacenter,
                _ => return None,
            };
            place.replace(pair[0].into()).is_none().then_some(())?;
        }
        let elsewhere = [&self.destination_partition, &self.destination_peer, &self.datacenter];
        (elsewhere.into_iter().flatten().count() <= 1 && !self.destination_name.is_empty()).then_some(self)
    }

    /// What tells the application where it is. No variable starts with a digit.
    pub(super) fn variables(&self) -> Vec<Value> {
        if self.destination_name.starts_with(|letter: char| letter.is_ascii_digit()) {
            return Vec::new();
        }
        let variable = |end, value: String| json!({"name": variable(&self.destination_name, end), "value": value});
        vec![
            variable("CONNECT_SERVICE_HOST", "127.0.0.1".into()),
            variable("CONNECT_SERVICE_PORT", self.local_bind_port.to_string()),
        ]
    }
}

fn is_labelled(name: &str) -> bool {
    name.split('.').nth(1) == Some("svc")
}

/// A variable that is named for a service, as the kubelet names them.
pub(super) fn variable(service: &str, end: &str) -> String {
    format!("{}_{end}", service.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_").to_ascii_uppercase())
}
