//! The settings of `server run`.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    num::{NonZeroU64, NonZeroUsize},
    ops::RangeInclusive,
    process::ExitCode,
    str::FromStr,
    time::Duration,
};

use legation_consensus::Compaction;
use legation_hcl::{format_duration, parse_duration};
use legation_host::{CommonFlags, Configured, Settings, SettingsError, StatsdFlags, ValidateFlags, linux};
use legation_link::{CERTIFICATE_LIFETIME, ClusterKey, DEFAULT_PORT, Secrets};
use legation_proto::{AclMode, names};

use crate::{acl, backup::schedule::Schedule, config::Config, federation, rates::RateFlags};

const ADMIN_PORT: u16 = 8305;
const HOUR: Duration = Duration::from_secs(3600);
const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
const BACKUPS_RETAINED: NonZeroUsize = NonZeroUsize::new(24).expect("it is not zero");

#[derive(clap::Args)]
pub(super) struct Flags {
    /// Run alone on loopback, with no secrets, keeping nothing
    #[arg(long)]
    dev: bool,
    /// This server's name [default: the host's name]
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// The one UDP and TCP port for dataplanes and other servers [with --dev: 127.0.0.1:8300]
    #[arg(long, value_name = "IP:PORT")]
    listen: Option<String>,
    /// Where others reach that port, if not at --listen
    #[arg(long, value_name = "IP[:PORT]")]
    advertise: Option<String>,
    /// Where to serve /health, /ready and /metrics [default: port 8305 of --listen; with --dev: nowhere]
    #[arg(long, value_name = "IP:PORT")]
    admin: Option<String>,
    /// Where the log and snapshots are kept
    #[arg(long, value_name = "DIR")]
    data_dir: Option<String>,
    /// The cluster.key that `server init` wrote. It is read again on SIGHUP
    #[arg(long, value_name = "FILE")]
    cluster_key_file: Option<String>,
    /// How long nodes' and servers' certificates last. They renew by themselves at half of it [default: 8760h]
    #[arg(long, value_name = "DURATION")]
    link_cert_ttl: Option<String>,
    /// How many new servers must meet to found the cluster. Without it, this server only joins one
    #[arg(long, value_name = "N")]
    bootstrap_expect: Option<String>,
    /// A backup to found the cluster from, so that no dataplane sees it empty. Give it to every founder
    #[arg(long, value_name = "FILE")]
    bootstrap_from: Option<String>,
    /// Another server, or a DNS name for several; may be repeated, and is retried for ever
    #[arg(long, value_name = "HOST[:PORT]")]
    join: Vec<String>,
    /// The datacenter's name, which is in DNS names and certificates and cannot be changed later [default: dc1]
    #[arg(long, value_name = "NAME")]
    datacenter: Option<String>,
    /// Federates this datacenter under that one, which may be itself. Every server of the federation needs it
    #[arg(long, value_name = "NAME")]
    primary_datacenter: Option<String>,
    /// A server of another datacenter, or a DNS name for several; may be repeated, and is retried for ever
    #[arg(long, value_name = "HOST[:PORT]")]
    join_wan: Vec<String>,
    /// A mesh gateway of the primary datacenter, where its servers cannot be reached directly; may be repeated
    #[arg(long, value_name = "HOST:PORT")]
    primary_gateway: Vec<String>,
    /// What no ACL rule covers: deny or allow. With off there are no ACLs. It sets the whole cluster's mode [default: deny]
    #[arg(long, value_name = "MODE")]
    acl: Option<String>,
    /// How long services' certificates last, and so how long the mesh outlives its servers [default: 72h]
    #[arg(long, value_name = "DURATION")]
    leaf_ttl: Option<String>,
    /// How long a failed node stays in the catalog [default: 1h]
    #[arg(long, value_name = "DURATION")]
    reap_after: Option<String>,
    /// Write backups to this folder at intervals
    #[arg(long, value_name = "DIR")]
    backup_dir: Option<String>,
    /// The time between backups; none is written while nothing changes [default: 1h]
    #[arg(long, value_name = "DURATION")]
    backup_interval: Option<String>,
    /// How many backups to keep [default: 24]
    #[arg(long, value_name = "N")]
    backup_retain: Option<String>,
    /// How many log entries come between Raft's snapshots [default: 32768]
    #[arg(long, value_name = "N")]
    raft_snapshot_threshold: Option<String>,
    /// How many log entries are kept behind a snapshot [default: 8192]
    #[arg(long, value_name = "N")]
    raft_trailing_logs: Option<String>,
    /// Append a line of JSON to this file for each change that is asked of this server
    #[arg(long, value_name = "FILE")]
    audit_log: Option<String>,
    #[command(flatten)]
    rates: RateFlags,
    #[command(flatten)]
    statsd: StatsdFlags,
    #[command(flatten)]
    common: CommonFlags,
}

impl Flags {
    pub(super) fn configure(&self) -> Result<Configured<Config>, SettingsError> {
        self.common.configure(|settings| self.read(settings))
    }

    pub(super) fn validate(&self, validate: &ValidateFlags) -> ExitCode {
        validate.run(&self.common, &[], |settings| drop(self.read(settings)))
    }

    fn read(&self, settings: &mut Settings) -> Option<Config> {
        let dev = settings.switch("dev", self.dev, "dev").is_on();
        let addresses = self.addresses(settings, dev);
        let name = settings.one("node", &self.node, "node_name").parse_with(names::parse_node);
        let datacenter = settings.one("datacenter", &self.datacenter, "datacenter").parse_with(names::parse_datacenter);
        let leaf_ttl = settings.one("leaf-ttl", &self.leaf_ttl, "leaf_cert_ttl");
        let leaf_ttl = leaf_ttl.parse_with(duration_in(Duration::from_secs(10)..=YEAR)).unwrap_or(72 * HOUR);
        let reap_after = settings.one("reap-after", &self.reap_after, "reconnect_timeout");
        let reap_after = reap_after.parse_with(duration_in(Duration::from_secs(10)..=YEAR)).unwrap_or(HOUR);
        let (backups, compaction) = (self.backups(settings), self.compaction(settings));
        let bootstrap_from = settings.one("bootstrap-from", &self.bootstrap_from, "bootstrap_from").path();
        let acl = self.acl_mode(settings, dev);
        let statsd = self.statsd.read(settings);
        let (rates, audit_log) =
            (self.rates.read(settings), settings.one("audit-log", &self.audit_log, "audit_log").path());

        let link_cert_ttl = settings.one("link-cert-ttl", &self.link_cert_ttl, "link_cert_ttl");
        let link_cert_ttl =
            link_cert_ttl.parse_with(duration_in(Duration::from_secs(5)..=10 * YEAR)).unwrap_or(CERTIFICATE_LIFETIME);
        let data_dir = settings.one("data-dir", &self.data_dir, "data_dir");
        let key = settings.one("cluster-key-file", &self.cluster_key_file, "cluster_key_file");
        let expect = settings.one("bootstrap-expect", &self.bootstrap_expect, "bootstrap_expect");
        let join = settings.many("join", &self.join, "retry_join");
        let (data_dir, key, bootstrap_expect) = if dev {
            for setting in [&data_dir, &key, &expect, &join] {
                setting.refuse("a --dev server runs alone, has no secrets and keeps nothing");
            }
            (None, Some(Secrets::generate().cluster_key), 1)
        } else {
            let expect = if join.is_given() { expect } else { expect.required_because("or else give --join") };
            let key = key.required_because("`server init` writes it").secret(ClusterKey::parse);
            (data_dir.required().path(), key, expect.parse_with(founders).unwrap_or(0))
        };
        let (join, datacenter) = (join.parse_all(), datacenter.unwrap_or_else(|| "dc1".into()));
        let federation = self.federation(settings, &datacenter, dev);

        let Addresses { listen, advertised, admin } = addresses?;
        let consensus = legation_consensus::Config {
            name: name.unwrap_or_else(linux::hostname),
            address: advertised,
            data_dir,
            bootstrap_expect,
            join,
            datacenter,
            version: legation_store::VERSION,
            compaction,
        };
        Some(Config {
            consensus,
            federation,
            listen,
            admin,
            statsd,
            key: key?,
            dev,
            link_cert_ttl,
            acl,
            rates,
            audit_log,
            leaf_ttl,
            reap_after,
            backups,
            bootstrap_from,
        })
    }

    fn federation(&self, settings: &mut Settings, own: &str, dev: bool) -> Option<federation::Config> {
        let primary = settings.one("primary-datacenter", &self.primary_datacenter, "primary_datacenter");
        let join = settings.many("join-wan", &self.join_wan, "retry_join_wan");
        let gateways = settings.many("primary-gateway", &self.primary_gateway, "primary_gateways");
        let has_way = join.is_given() || gateways.is_given();
        let primary = if has_way { primary.required_because("every server of a federation names it") } else { primary };
        let name = primary.parse_with(names::parse_datacenter)?;
        if name == own {
            gateways.refuse("this is the primary datacenter");
        } else if !has_way {
            primary.place().fault("a secondary datacenter needs --join-wan or --primary-gateway");
        }
        if dev && (has_way || name != own) {
            primary.place().fault("a --dev server shares no cluster key, so it cannot be federated");
        }
        Some(federation::Config { primary: name, join: join.parse_all(), primary_gateways: gateways.parse_all() })
    }

    fn addresses(&self, settings: &mut Settings, dev: bool) -> Option<Addresses> {
        let on_port = |port| move |text: &str| address(text, port, dev);
        let listen = settings.one("listen", &self.listen, "bind_addr");
        let advertise = settings.one("advertise", &self.advertise, "advertise_addr");
        let admin = settings.one("admin", &self.admin, "admin_addr").parse_with(on_port(ADMIN_PORT));
        let listen = if dev {
            Some(listen.parse_with(on_port(DEFAULT_PORT)).unwrap_or((Ipv4Addr::LOCALHOST, DEFAULT_PORT).into()))
        } else {
            listen.required().parse_with(on_port(DEFAULT_PORT))
        };
        let advertised =
            advertise.parse_with(on_port(listen.map_or(DEFAULT_PORT, |listen| listen.port()))).or(listen)?;
        if advertised.ip().is_unspecified() {
            advertise.place().fault(format!("no one can reach {advertised}: give one of this machine's own addresses"));
        }
        let listen = listen?;
        let admin = admin.or((!dev).then(|| SocketAddr::new(listen.ip(), ADMIN_PORT)));
        Some(Addresses { listen, advertised, admin })
    }

    /// The default is `deny`, so that no cluster is open unless its operator said so.
    fn acl_mode(&self, settings: &mut Settings, dev: bool) -> AclMode {
        let words = [AclMode::Deny, AclMode::Allow, AclMode::Off].map(|mode| (acl::word(mode), mode));
        let in_files = settings.files().get("acl").and_then(|acl| {
            acl.fields(|acl| {
                let policy = acl.with("default_policy", |policy| policy.word(&words[..2]));
                match acl.optional("enabled") {
                    Some(true) => policy.or(Some(AclMode::Deny)),
                    Some(false) => Some(AclMode::Off),
                    None => policy,
                }
            })
        });
        let flag = settings.flag("acl", &self.acl);
        let given = flag.parse_with(|text| {
            let found = words.iter().find(|(word, _)| word.eq_ignore_ascii_case(text));
            found.map(|&(_, mode)| mode).ok_or_else(|| format!("{text:?} is not a mode: use deny, allow or off"))
        });
        let mode = given.or(in_files.flatten());
        if dev && mode.is_some_and(|mode| mode != AclMode::Off) {
            flag.place().fault("a --dev server has no secrets, so its ACLs are off");
        }
        mode.unwrap_or(if dev { AclMode::Off } else { AclMode::Deny })
    }

    fn backups(&self, settings: &mut Settings) -> Option<Schedule> {
        let folder = settings.one("backup-dir", &self.backup_dir, "backup_dir");
        let interval = settings.one("backup-interval", &self.backup_interval, "backup_interval");
        let retain = settings.one("backup-retain", &self.backup_retain, "backup_retain");
        let folder = if interval.is_given() || retain.is_given() {
            folder.required_because("the other backup settings need it")
        } else {
            folder
        };
        let interval = interval.parse_with(duration_in(Duration::from_secs(1)..=YEAR)).unwrap_or(HOUR);
        let retain = retain.parse_with(positive).unwrap_or(BACKUPS_RETAINED);
        Some(Schedule { folder: folder.path()?, interval, retain })
    }

    fn compaction(&self, settings: &mut Settings) -> Compaction {
        let mut compaction = Compaction::default();
        let threshold =
            settings.one("raft-snapshot-threshold", &self.raft_snapshot_threshold, "raft_snapshot_threshold");
        let trailing = settings.one("raft-trailing-logs", &self.raft_trailing_logs, "raft_trailing_logs");
        compaction.snapshot_after.entries =
            threshold.parse_with(positive).map_or(compaction.snapshot_after.entries, NonZeroU64::get);
        compaction.keep.entries = trailing.parse().unwrap_or(compaction.keep.entries);
        compaction
    }
}

struct Addresses {
    listen: SocketAddr,
    advertised: SocketAddr,
    admin: Option<SocketAddr>,
}

fn address(text: &str, default_port: u16, dev: bool) -> Result<SocketAddr, String> {
    let address = text.parse().or_else(|_| text.parse::<IpAddr>().map(|ip| SocketAddr::new(ip, default_port)));
    match address {
        Ok(address) if dev && !address.ip().is_loopback() => Err("a --dev server stays on loopback".into()),
        Ok(address) => Ok(address),
        Err(_) => Err(format!("{text:?} is not an address: use IP or IP:PORT")),
    }
}

fn positive<T: FromStr>(text: &str) -> Result<T, String> {
    text.parse().map_err(|_| format!("{text:?} is not a whole number above 0"))
}

fn founders(text: &str) -> Result<u32, String> {
    text.parse()
        .ok()
        .filter(|count| *count <= 9)
        .ok_or_else(|| format!("{text:?} is not a number of servers: use 1, 3 or 5"))
}

fn duration_in(range: RangeInclusive<Duration>) -> impl Fn(&str) -> Result<Duration, String> {
    move |text| match parse_duration(text) {
        Ok(duration) if range.contains(&duration) => Ok(duration),
        Ok(_) => Err(format!(
            "{text} is not between {} and {}",
            format_duration(*range.start()),
            format_duration(*range.end())
        )),
        Err(error) => Err(error.to_string()),
    }
}
