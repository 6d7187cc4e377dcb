//! The dataplane's settings. Each file holds a group's flags, beside the lines that read them.

mod acl;
mod admin;
mod api;
mod bootstrap;
mod checks;
mod dns;
mod enrolment;
mod envoy;
mod foreign;
mod interfaces;
mod listeners;
mod node;
mod render;
mod servers;
mod template;
#[cfg(test)]
mod tests;
mod tls;

use std::{fmt::Display, net::IpAddr, ops::RangeInclusive, path::PathBuf};

use legation_hcl::Input;
use legation_host::{CommonFlags, Configured, Setting, Settings, SettingsError, Statsd, StatsdFlags};
use legation_local::{CheckSettings, Definitions};
use legation_proto::names::FOREIGN_VIRTUAL_IP;
use legation_uplink::Enrolment;

use crate::{admin::AdminConfig, dns::DnsConfig, mesh::EnvoyConfig};
pub(crate) use acl::AclConfig;
pub(crate) use api::ApiConfig;
pub(crate) use bootstrap::BootstrapFlags;
pub(crate) use listeners::{Address, Addresses, Endpoint};
pub(crate) use node::NodeConfig;
pub(crate) use render::{RenderConfig, RenderFlags};
pub(crate) use servers::ServersConfig;

/// The keys that a reload applies, beside the definitions and the log level.
pub(crate) const RELOADED_KEYS: &[&str] = &[
    "acl.tokens",
    "acl_agent_token",
    "acl_token",
    "alt_domain",
    "ca_file",
    "ca_path",
    "cert_file",
    "check_output_max_size",
    "check_update_interval",
    "discard_check_output",
    "dns_config",
    "domain",
    "enable_local_script_checks",
    "enable_script_checks",
    "http_config",
    "key_file",
    "limits",
    "recursors",
    "resolv_conf",
    "tls",
    "tls_min_version",
    "token_file",
    "verify_incoming",
    "verify_incoming_https",
];

/// What `dataplane run` needs.
#[derive(Debug)]
pub(crate) struct Config {
    /// Absent under `--dev`.
    pub(crate) data_dir: Option<PathBuf>,
    pub(crate) pid_file: Option<PathBuf>,
    pub(crate) node: NodeConfig,
    pub(crate) servers: ServersConfig,
    /// Absent under `--dev`.
    pub(crate) enrolment: Option<Enrolment>,
    pub(crate) acl: AclConfig,
    pub(crate) addresses: Addresses,
    pub(crate) api: ApiConfig,
    pub(crate) admin: Option<AdminConfig>,
    pub(crate) statsd: Statsd,
    pub(crate) dns: DnsConfig,
    pub(crate) sidecar_ports: RangeInclusive<u16>,
    pub(crate) definitions: Definitions,
    pub(crate) checks: CheckSettings,
    pub(crate) envoy: Option<EnvoyConfig>,
    pub(crate) templates: Option<legation_template::Config>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct RunFlags {
    /// For trying things out, with `server run --dev`: needs no secrets, keeps nothing, and stays on loopback
    #[arg(long)]
    dev: bool,
    /// Where to keep this node's identity, its registrations and what it has learnt [required unless --dev]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<String>,
    /// A file to hold the process's id while it runs
    #[arg(long, value_name = "FILE")]
    pid_file: Option<String>,
    /// A variable that may hold an IP address at which transparent proxies are to reach the files' services
    #[arg(long, value_name = "NAME")]
    virtual_ip_variable: Option<String>,
    #[command(flatten)]
    node: node::NodeFlags,
    #[command(flatten)]
    servers: servers::ServersFlags,
    #[command(flatten)]
    enrolment: enrolment::EnrolmentFlags,
    #[command(flatten)]
    acl: acl::AclFlags,
    #[command(flatten)]
    listeners: listeners::ListenerFlags,
    #[command(flatten)]
    api: api::ApiFlags,
    #[command(flatten)]
    admin: admin::AdminFlags,
    #[command(flatten)]
    statsd: StatsdFlags,
    #[command(flatten)]
    dns: dns::DnsFlags,
    #[command(flatten)]
    checks: checks::CheckFlags,
    #[command(flatten)]
    envoy: envoy::EnvoyFlags,
    #[command(flatten)]
    templates: legation_template::TemplateFlags,
    #[command(flatten)]
    pub(crate) common: CommonFlags,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Dev,
    Normal,
}

impl RunFlags {
    /// Reads the settings from their sources, as they are now.
    pub(crate) fn configure(&self) -> Result<Configured<Config>, SettingsError> {
        self.common.configure(|settings| self.read(settings))
    }

    /// Settles the node's address, so that no reload fails over an interface that the machine has gained since.
    pub(crate) fn advertising(mut self, address: IpAddr) -> Self {
        self.node.advertise = Some(address.to_string());
        self
    }

    pub(crate) fn read(&self, settings: &mut Settings) -> Option<Config> {
        let mode = Mode::read(settings, self.dev);
        let data_dir = self.read_data_dir(settings, mode);
        let pid_file = settings.one("pid-file", &self.pid_file, "pid_file").path();
        let node = self.node.read(settings, mode);
        let servers = self.servers.read(settings, mode);
        let enrolment = self.enrolment.read(settings, mode, data_dir.as_deref());
        let acl = self.acl.read(settings, mode);
        let files = listeners::FileListeners::read(settings.files());
        let addresses = self.listeners.read(settings, &files, mode);
        let api = self.api.read(settings, &addresses);
        let admin = self.admin.read(settings, mode);
        let statsd = self.statsd.read(settings);
        let dns = self.dns.read(settings);
        foreign::account_for_all(settings.files());

        let (definitions, sidecar_ports) = (self.read_definitions(settings), files.sidecar_ports());
        let faults = definitions.faults();
        settings.files().object().record(if faults.is_empty() { definitions.overflow(&sidecar_ports) } else { faults });
        if let Some(node) = &node {
            settings.files().object().record(definitions.partition_faults(&node.partition));
        }
        let checks = self.checks.read(settings, &definitions);
        let envoy = self.envoy.read(settings, &definitions, &addresses, mode);
        let envoy = envoy.map(|envoy| EnvoyConfig { data_dir: data_dir.clone(), ..envoy });
        let templates = self.templates.read(settings, false);
        Some(Config {
            data_dir,
            pid_file,
            node: node?,
            servers,
            enrolment,
            acl,
            addresses,
            api,
            admin,
            statsd,
            dns,
            sidecar_ports,
            definitions,
            checks,
            envoy,
            templates,
        })
    }

    fn read_definitions(&self, settings: &mut Settings) -> Definitions {
        let mut definitions = Definitions::read(settings.files());
        let variable = settings.one("virtual-ip-variable", &self.virtual_ip_variable, "virtual_ip_variable");
        if let Some(name) = variable.parse::<String>() {
            match settings.variable(&name).and_then(|text| text.parse().ok()) {
                Some(address) => definitions.tag_sidecars(FOREIGN_VIRTUAL_IP, address),
                None => variable.place().warn(format!("{name} holds no IP address, so no sidecar here claims one")),
            }
        }
        definitions
    }

    fn read_data_dir(&self, settings: &mut Settings, mode: Mode) -> Option<PathBuf> {
        let data_dir = mode.data_dir(settings, &self.data_dir)?;
        data_dir.required_because("a folder for this node alone; or try things out with --dev").path()
    }
}

impl Mode {
    fn read(settings: &mut Settings, dev: bool) -> Self {
        if settings.switch("dev", dev, "dev").is_on() { Self::Dev } else { Self::Normal }
    }

    /// Absent under `--dev`.
    fn data_dir<'a>(self, settings: &mut Settings<'_, 'a>, given: &Option<String>) -> Option<Setting<'a>> {
        let data_dir = settings.one("data-dir", given, "data_dir");
        if self == Self::Dev {
            data_dir.refuse("--dev keeps nothing, so it takes no data directory");
            return None;
        }
        Some(data_dir)
    }

    /// With no secrets, only the machine's edge keeps others out.
    fn check_loopback(self, place: &Input, address: impl Display, is_loopback: bool) {
        if self == Self::Dev && !is_loopback {
            place.fault(format!("--dev stays on loopback, and {address} is not a loopback address"));
        }
    }
}
