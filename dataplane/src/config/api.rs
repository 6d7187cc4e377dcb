//! How the HTTP API is served, apart from its addresses and certificates.

use std::fs;

use http::{
    HeaderMap, HeaderName, HeaderValue,
    header::{CONNECTION, CONTENT_ENCODING, CONTENT_LENGTH, TRANSFER_ENCODING, UPGRADE},
};
use ipnet::IpNet;
use legation_hcl::{Fields, Input};
use legation_host::Settings;

use super::{Address, Addresses, foreign, tls::TlsFlags};
use crate::http::{Guard, Options, SocketAccess};

/// A wrong value in one of these would garble the response.
const FRAMING_HEADERS: [HeaderName; 5] = [CONNECTION, CONTENT_ENCODING, CONTENT_LENGTH, TRANSFER_ENCODING, UPGRADE];
const FIXED_LIMITS: [&str; 10] = [
    "https_handshake_timeout",
    "kv_max_value_size",
    "txn_max_req_len",
    "request_limits",
    "rpc_client_timeout",
    "rpc_handshake_timeout",
    "rpc_max_burst",
    "rpc_max_conns_per_client",
    "rpc_rate",
    "grpc_max_requests_per_connection",
];
const FIXED: &str = "has no effect, as this limit cannot be set";

#[derive(Debug)]
pub(crate) struct ApiConfig {
    /// What a reload can change.
    pub(crate) options: Options,
    pub(crate) socket_access: SocketAccess,
    pub(crate) serves_ui: bool,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "The HTTP API")]
pub(super) struct ApiFlags {
    /// Whether to serve the web UI at /ui/ [default: true if the API is only on loopback]
    #[arg(long, value_name = "true|false", num_args = 0..=1, default_missing_value = "true")]
    ui: Option<String>,
    /// How many connections one IP address may hold [default: 0, for no limit of its own]
    #[arg(long, value_name = "COUNT")]
    http_max_conns_per_client: Option<String>,
    /// The permissions of Unix sockets, in octal, such as 660 [default: by the umask]
    #[arg(long, value_name = "MODE")]
    unix_socket_mode: Option<String>,
    /// The owner of Unix sockets, by name or id [default: this process's]
    #[arg(long, value_name = "USER")]
    unix_socket_user: Option<String>,
    /// The group of Unix sockets, by name or id [default: this process's]
    #[arg(long, value_name = "GROUP")]
    unix_socket_group: Option<String>,
    #[command(flatten)]
    tls: TlsFlags,
}

impl ApiFlags {
    pub(super) fn read(&self, settings: &mut Settings, addresses: &Addresses) -> ApiConfig {
        let http_config = settings.files().with("http_config", |input| input.fields(http_config));
        let (response_headers, guard) = http_config.unwrap_or_default();
        let options = Options {
            tls: self.tls.read(settings, !addresses.https.is_empty()),
            response_headers,
            guard,
            connections_per_client: self.read_connections_per_client(settings),
        };
        ApiConfig {
            options,
            socket_access: self.read_socket_access(settings),
            serves_ui: self.read_ui(settings, addresses),
        }
    }

    fn read_ui(&self, settings: &mut Settings, addresses: &Addresses) -> bool {
        let older_key = settings.files().get("ui");
        let in_block = settings.files().with("ui_config", |input| {
            input.fields(|fields| {
                foreign::account_for(fields, "ui_config");
                fields.get("enabled")
            })?
        });
        let setting = settings.nested("ui", &self.ui, in_block.or(older_key));
        let is_exposed = |address: &Address| matches!(address, Address::Ip(at) if !at.ip().is_loopback());
        if setting.is_given() {
            setting.is_on()
        } else {
            !addresses.http.iter().chain(&addresses.https).any(is_exposed)
        }
    }

    /// As in Consul, 0 or less is no limit.
    fn read_connections_per_client(&self, settings: &mut Settings) -> Option<usize> {
        let in_files = settings.files().with("limits", |input| {
            input.fields(|fields| {
                fields.warn(FIXED_LIMITS, FIXED);
                fields.get("http_max_conns_per_client")
            })?
        });
        let setting = settings.nested("http-max-conns-per-client", &self.http_max_conns_per_client, in_files);
        let count = setting.parse_with(|text| text.parse::<i64>().map_err(|_| format!("{text:?} is not a count")))?;
        usize::try_from(count).ok().filter(|&count| count > 0)
    }

    fn read_socket_access(&self, settings: &mut Settings) -> SocketAccess {
        let in_files = settings
            .files()
            .with("unix_sockets", |input| input.fields(|fields| ["mode", "user", "group"].map(|key| fields.get(key))));
        let [mode, user, group] = in_files.unwrap_or_default();
        let id = |flag, given, in_files, database| {
            settings.nested(flag, given, in_files).parse_with(|name| id_of(name, database))
        };
        SocketAccess {
            mode: settings.nested("unix-socket-mode", &self.unix_socket_mode, mode).parse_with(parse_mode),
            user: id("unix-socket-user", &self.unix_socket_user, user, "/etc/passwd"),
            group: id("unix-socket-group", &self.unix_socket_group, group, "/etc/group"),
        }
    }
}

fn http_config(fields: &mut Fields) -> (HeaderMap, Guard) {
    fields.warn(["max_header_bytes", "read_timeout", "read_header_timeout", "write_timeout", "idle_timeout"], FIXED);
    if let Some(input) = fields.get("use_cache").filter(|input| input.decode() == Some(false)) {
        input.warn("has no effect, as ?cached is always honoured");
    }
    let guard = Guard {
        blocked_paths: fields.list_with("block_endpoints", path_start),
        writers: fields.list_with("allow_write_http_from", network),
    };
    (fields.with("response_headers", response_headers).unwrap_or_default(), guard)
}

fn path_start(input: &Input) -> Option<String> {
    let path = input.text()?;
    if path.starts_with('/') { Some(path.into()) } else { input.fail("it would block nothing: a path starts with /") }
}

fn network(input: &Input) -> Option<IpNet> {
    let text = input.text()?;
    input.accept(text.parse().map_err(|_| format!("{text:?} is not a network, such as \"127.0.0.0/8\"")))
}

fn response_headers(input: &Input) -> Option<HeaderMap> {
    let value = |value: &Input| {
        value.accept(HeaderValue::try_from(value.literal()?).map_err(|_| "a header cannot hold control characters"))
    };
    let name = |name: &str| match HeaderName::try_from(name) {
        Ok(header) if FRAMING_HEADERS.contains(&header) => input.fail(format!("{name} is set by the protocol alone")),
        Ok(header) => Some(header),
        Err(_) => input.fail(format!("{name:?} is not a header's name")),
    };
    Some(input.map(value)?.into_iter().filter_map(|(key, value)| Some((name(&key)?, value))).collect())
}

fn parse_mode(text: &str) -> Result<u32, String> {
    let mode = u32::from_str_radix(text, 8).ok().filter(|&mode| mode <= 0o777);
    mode.ok_or_else(|| format!("{text:?} is not a mode in octal, such as \"660\""))
}

/// An id, or else a name in a file whose lines begin `name:password:id`.
fn id_of(name: &str, database: &str) -> Result<u32, String> {
    let by_name = || {
        let lines = fs::read_to_string(database).ok()?;
        lines.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.split(':').nth(1)?.parse().ok())
    };
    name.parse().ok().or_else(by_name).ok_or_else(|| format!("{name:?} is neither an id nor a name in {database}"))
}
