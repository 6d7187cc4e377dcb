//! The settings of `dataplane template`.

use std::{net::Ipv4Addr, path::PathBuf};

use legation_host::{CommonFlags, Settings};
use legation_template::{Mode as Rendering, TemplateFlags};
use legation_uplink::Enrolment;

use super::{AclConfig, Mode, NodeConfig, ServersConfig, acl, enrolment, node, servers};

#[derive(Debug)]
pub(crate) struct RenderConfig {
    pub(crate) data_dir: Option<PathBuf>,
    pub(crate) node: NodeConfig,
    pub(crate) servers: ServersConfig,
    /// Absent under `--dev`.
    pub(crate) enrolment: Option<Enrolment>,
    pub(crate) acl: AclConfig,
    pub(crate) templates: legation_template::Config,
    pub(crate) mode: Rendering,
}

#[derive(Debug, clap::Args)]
pub(crate) struct RenderFlags {
    /// Templates, each as --template takes it
    #[arg(value_name = "TEMPLATE")]
    operands: Vec<String>,
    /// Render each template once, and exit; with --exec, once the first child does
    #[arg(long)]
    once: bool,
    /// Print what each template renders to, write and run nothing, and exit
    #[arg(long)]
    dry_run: bool,
    /// Read from `server run --dev`, with no secrets
    #[arg(long)]
    dev: bool,
    /// Where to keep its certificate and what it has learnt, to start while the servers are down [default: nowhere]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<String>,
    /// The name in its certificate, which is never in the catalog [default: the hostname]
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// The partition that templates read unless they name another [default: default]
    #[arg(long, value_name = "NAME")]
    partition: Option<String>,
    #[command(flatten)]
    templates: TemplateFlags,
    #[command(flatten)]
    servers: servers::ServersFlags,
    #[command(flatten)]
    enrolment: enrolment::EnrolmentFlags,
    #[command(flatten)]
    acl: acl::AclFlags,
    #[command(flatten)]
    common: CommonFlags,
}

impl RenderFlags {
    pub(crate) fn configure(mut self) -> Result<RenderConfig, legation_host::SettingsError> {
        self.templates.extend(std::mem::take(&mut self.operands));
        Ok(self.common.configure(|settings| self.read(settings))?.start_logging())
    }

    fn read(&self, settings: &mut Settings) -> Option<RenderConfig> {
        let mode = Mode::read(settings, self.dev);
        let data_dir = mode.data_dir(settings, &self.data_dir).and_then(|setting| setting.path());
        let (name, partition) = node::read_identity(settings, &self.node, &self.partition);
        let node = NodeConfig {
            name,
            partition,
            address: Ipv4Addr::LOCALHOST.into(),
            meta: Default::default(),
            tagged_addresses: Default::default(),
            locality: None,
        };
        let (servers, acl) = (self.servers.read(settings, mode), self.acl.read(settings, mode));
        let enrolment = self.enrolment.read(settings, mode, data_dir.as_deref());
        let once = settings.switch("once", self.once, "once").is_on();
        let rendering = match settings.switch("dry-run", self.dry_run, "dry_run").is_on() {
            true => Rendering::DryRun,
            false if once => Rendering::Once,
            false => Rendering::Live,
        };
        let templates = self.templates.read(settings, true)?;
        Some(RenderConfig { data_dir, node, servers, enrolment, acl, templates, mode: rendering })
    }
}
