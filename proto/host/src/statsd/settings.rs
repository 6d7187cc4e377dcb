//! The flags for pushing metrics, and Consul's `telemetry` block.

use http::uri::Authority;
use legation_hcl::{Fields, Input};

use super::{Sink, Statsd, is_reserved};
use crate::Settings;

const TAG_BYTES: usize = 200;

/// The block's other keys, after the reason that they have no effect.
const IDLE_KEYS: &[(&str, &str)] = &[
    ("metrics are always there for Prometheus, and measured when it asks", "prometheus_retention_time"),
    ("a push that fails is always followed by the next", "retry_failed_connection"),
    (
        "the metrics and their names are fixed",
        "disable_compat_1.9 disable_per_tenancy_usage_metrics enable_host_metrics filter_default metrics_prefix
         prefix_filter",
    ),
    (
        "metrics are pushed only to statsd_address and dogstatsd_addr",
        "circonus_api_app circonus_api_token circonus_api_url circonus_broker_id circonus_broker_select_tag
         circonus_check_display_name circonus_check_force_metric_activation circonus_check_id
         circonus_check_instance_id circonus_check_search_tag circonus_check_tags circonus_submission_interval
         circonus_submission_url statsite_address",
    ),
];

/// The flags that both binaries take.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Pushing metrics, over UDP every 10 seconds")]
pub struct StatsdFlags {
    /// A statsd server
    #[arg(long, value_name = "HOST:PORT")]
    statsd: Option<String>,
    /// A DogStatsD server, which takes labels as tags
    #[arg(long, value_name = "HOST:PORT")]
    dogstatsd: Option<String>,
}

#[derive(Default)]
struct Block<'a> {
    statsd: Option<Input<'a>>,
    dogstatsd: Option<Input<'a>>,
    tags: Vec<String>,
    hides_node: bool,
}

impl StatsdFlags {
    /// Reads them, and the `telemetry` block beneath them.
    pub fn read(&self, settings: &mut Settings) -> Statsd {
        let block = settings.files().with("telemetry", |block| block.fields(Block::read)).unwrap_or_default();
        let plain = settings.nested("statsd", &self.statsd, block.statsd).parse_with(parse_address);
        let tagged = settings.nested("dogstatsd", &self.dogstatsd, block.dogstatsd);
        if !block.tags.is_empty() && !tagged.is_given() {
            tagged.place().warn("is not given, so telemetry.dogstatsd_tags has no effect");
        }
        let sinks = [(plain, None), (tagged.parse_with(parse_address), Some(block.tags))];
        let sink = |(address, tags): (Option<String>, _)| {
            Some(Sink { address: address?, tags, names_node: !block.hides_node, ..Sink::default() })
        };
        Statsd { sinks: sinks.into_iter().filter_map(sink).collect() }
    }
}

impl<'a> Block<'a> {
    fn read(fields: &mut Fields<'a>) -> Self {
        for (reason, keys) in IDLE_KEYS {
            keys.split_whitespace().for_each(|key| fields.warn(key, &format!("has no effect: {reason}")));
        }
        Self {
            statsd: fields.nonzero("statsd_address"),
            dogstatsd: fields.nonzero("dogstatsd_addr"),
            tags: fields.list_with("dogstatsd_tags", |tag| tag.accept(parse_tag(tag.text()?))),
            hides_node: fields.or_default("disable_hostname"),
        }
    }
}

fn parse_address(text: &str) -> Result<String, String> {
    match text.parse::<Authority>() {
        Ok(it) if it.port_u16().is_some_and(|port| port > 0) && !it.host().is_empty() && !text.contains('@') => {
            Ok(text.into())
        }
        _ => Err(format!("{text:?} is not a host and a UDP port, such as 127.0.0.1:8125")),
    }
}

fn parse_tag(text: &str) -> Result<String, String> {
    if (1..=TAG_BYTES).contains(&text.len()) && !text.contains(is_reserved) {
        return Ok(text.into());
    }
    Err(format!("a tag is 1 to {TAG_BYTES} bytes, with no space, comma, | or #"))
}
