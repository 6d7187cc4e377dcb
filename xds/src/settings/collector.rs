//! Where a proxy sends its traces.

use std::num::NonZeroU16;
use std::str::FromStr;

use crate::values::{Config, ip_address};

const OPENTELEMETRY: &str = "tracing_opentelemetry_address";
const ZIPKIN: &str = "tracing_zipkin_address";
const SAMPLE: &str = "tracing_sample_percent";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Collector {
    pub(crate) api: CollectorApi,
    /// An IP address or a hostname.
    pub(crate) host: String,
    pub(crate) port: u16,
    /// How many of the requests that come with no decision are traced.
    pub(crate) sample_percent: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum CollectorApi {
    /// OTLP over gRPC.
    OpenTelemetry,
    /// Version 2, in JSON.
    Zipkin,
}

impl Collector {
    pub(super) fn read(config: &mut Config, warnings: &mut Vec<String>) -> Option<Self> {
        let [opentelemetry, zipkin] = [OPENTELEMETRY, ZIPKIN].map(|key| config.take(key, "a host and a port"));
        let sample = config.take(SAMPLE, "a number from 0 to 100");
        let (api, HostAndPort(host, port)) = match (opentelemetry, zipkin) {
            (Some(address), zipkin) => {
                warnings.extend(zipkin.map(|_| format!("{ZIPKIN} has no effect beside {OPENTELEMETRY}")));
                (CollectorApi::OpenTelemetry, address)
            }
            (None, Some(address)) => (CollectorApi::Zipkin, address),
            (None, None) => {
                warnings.extend(sample.map(|_| format!("{SAMPLE} has no effect without {OPENTELEMETRY} or {ZIPKIN}")));
                return None;
            }
        };
        Some(Self { api, host, port: port.get(), sample_percent: sample.map_or(100.0, |Percent(percent)| percent) })
    }
}

struct HostAndPort(String, NonZeroU16);

impl FromStr for HostAndPort {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (host, port) = text.rsplit_once(':').ok_or(())?;
        let is_name = !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c));
        let port = port.parse().map_err(drop)?;
        (is_name || ip_address(host).is_some()).then(|| Self(host.into(), port)).ok_or(())
    }
}

struct Percent(f64);

impl FromStr for Percent {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        text.parse().ok().filter(|percent| (0.0..=100.0).contains(percent)).map(Self).ok_or(())
    }
}
