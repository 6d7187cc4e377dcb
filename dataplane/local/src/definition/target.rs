//! What a probe is aimed at.

use http::uri::Authority;
use legation_hcl::{Fields, Input};

use super::{HttpTarget, fields::bounded_text, tls::TlsOptions};
use crate::limits::DEFINITION_BYTES;

/// The most that systemd allows a unit's name, and far more than Docker's ids and names need.
const NAME_BYTES: usize = 255;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Target {
    Http(Box<HttpTarget>),
    /// `host:port`.
    Tcp(String),
    /// A TCP port at the node's address, which may change between runs.
    OwnPort(u32),
    TcpWithTls(String, TlsOptions),
    /// `host:port`.
    Udp(String),
    /// With an empty `service`, the server is asked about itself.
    Grpc {
        endpoint: Endpoint,
        service: String,
    },
    H2Ping(Endpoint),
    Script(CommandLine),
    Docker {
        container: String,
        command: CommandLine,
    },
    /// A unit of systemd.
    OsService(String),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Endpoint {
    /// `host:port`.
    pub(crate) address: String,
    pub(crate) tls: Option<TlsOptions>,
}

/// A program to run.
#[derive(Clone, Debug, PartialEq)]
pub struct CommandLine {
    /// Its path, or its name on the `PATH`.
    pub program: String,
    /// They may hold secrets, so no output shows them.
    pub arguments: Vec<String>,
}

impl Target {
    /// Every target that a check's keys name. A sound check has at most one.
    pub(crate) fn read_all(fields: &mut Fields) -> Vec<Self> {
        let targets = [
            HttpTarget::read(fields).map(|http| Self::Http(Box::new(http))),
            tcp(fields),
            fields.nonzero("udp").and_then(|input| host_and_port(&input, input.text()?)).map(Self::Udp),
            grpc(fields),
            h2ping(fields),
            script(fields),
            fields.nonzero("os_service").and_then(|input| plain_name(&input, ":_.@\\-", "a unit")).map(Self::OsService),
        ];
        let targets: Vec<_> = targets.into_iter().flatten().collect();
        if !targets.iter().any(Self::takes_tls_options) {
            fields.warn(["tls_server_name", "tls_skip_verify"], "has no effect: the check does not use TLS");
        }
        targets
    }

    /// The word for it in the catalog.
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Http(_) => "http",
            Self::Tcp(_) | Self::OwnPort(_) | Self::TcpWithTls(..) => "tcp",
            Self::Udp(_) => "udp",
            Self::Grpc { .. } => "grpc",
            Self::H2Ping(_) => "h2ping",
            Self::Script(_) => "script",
            Self::Docker { .. } => "docker",
            Self::OsService(_) => "os_service",
        }
    }

    /// Whether each probe starts a process, which is slower and costs more than a connection.
    pub(crate) fn starts_a_process(&self) -> bool {
        matches!(self, Self::Script(_) | Self::Docker { .. } | Self::OsService(_))
    }

    fn takes_tls_options(&self) -> bool {
        match self {
            // Plain HTTP may redirect to HTTPS.
            Self::Http(_) | Self::TcpWithTls(..) => true,
            Self::Grpc { endpoint, .. } | Self::H2Ping(endpoint) => endpoint.tls.is_some(),
            _ => false,
        }
    }
}

fn tcp(fields: &mut Fields) -> Option<Target> {
    let (input, tls) = with_tls_switch(fields, "tcp", "tcp_use_tls", false)?;
    let address = host_and_port(&input, input.text()?)?;
    Some(match tls {
        Some(tls) => Target::TcpWithTls(address, tls),
        None => Target::Tcp(address),
    })
}

fn grpc(fields: &mut Fields) -> Option<Target> {
    let (input, tls) = with_tls_switch(fields, "grpc", "grpc_use_tls", false)?;
    let text = bounded_text(&input)?;
    let (address, service) = text.split_once('/').unwrap_or((&text, ""));
    Some(Target::Grpc { endpoint: http2_endpoint(&input, address, tls)?, service: service.to_owned() })
}

fn h2ping(fields: &mut Fields) -> Option<Target> {
    let (input, tls) = with_tls_switch(fields, "h2ping", "h2ping_use_tls", true)?;
    http2_endpoint(&input, input.text()?, tls).map(Target::H2Ping)
}

/// What was written for `key`, and how to use TLS if its `switch` is on.
fn with_tls_switch<'a>(
    fields: &mut Fields<'a>,
    key: &'static str,
    switch: &'static str,
    default: bool,
) -> Option<(Input<'a>, Option<TlsOptions>)> {
    let Some(input) = fields.nonzero(key) else {
        fields.warn(switch, &format!("has no effect without `{key}`"));
        return None;
    };
    Some((input, fields.optional(switch).unwrap_or(default).then(|| TlsOptions::read(fields))))
}

fn http2_endpoint(input: &Input, text: &str, tls: Option<TlsOptions>) -> Option<Endpoint> {
    let address = host_and_port(input, text)?;
    input.accept(address.parse::<Authority>())?;
    Some(Endpoint { address, tls })
}

fn host_and_port(input: &Input, text: &str) -> Option<String> {
    let is_port = |port: &str| port.parse::<u16>().is_ok_and(|port| port != 0);
    let is_host = |host: &str| host.len() <= NAME_BYTES && !host.contains(['/', ' ']);
    match text.rsplit_once(':') {
        Some(("", port)) if is_port(port) => Some(format!("localhost:{port}")),
        Some((host, port)) if is_port(port) && is_host(host) => Some(text.to_owned()),
        _ => input.fail("expected a host and a port, such as \"localhost:5432\""),
    }
}

fn script(fields: &mut Fields) -> Option<Target> {
    fields.refuse("script", "write the program and its arguments as a list, in `args`");
    fields.warn("shell", "has no effect: `args` is run as it is, so name the shell there");
    let container = fields.nonzero("docker_container_id");
    let Some(args) = fields.nonzero(["args", "script_args"]) else {
        return container?.fail("a Docker check needs `args`");
    };
    let command = command_line(&args)?;
    Some(match container {
        Some(input) => Target::Docker { container: plain_name(&input, "_.-", "a container")?, command },
        None => Target::Script(command),
    })
}

fn command_line(input: &Input) -> Option<CommandLine> {
    let words: Vec<String> = input.decode()?;
    if words.iter().map(|word| word.len() + 1).sum::<usize>() > DEFINITION_BYTES {
        return input.fail(format!("is over {DEFINITION_BYTES} bytes"));
    }
    if words.iter().any(|word| word.contains('\0')) {
        return input.fail("cannot hold a NUL character");
    }
    match words.split_first() {
        Some((program, arguments)) if !program.is_empty() => {
            Some(CommandLine { program: program.clone(), arguments: arguments.to_vec() })
        }
        _ => input.fail("must start with a program"),
    }
}

/// A name that cannot be taken for a path or a pattern where it is sent.
fn plain_name(input: &Input, marks: &str, what: &str) -> Option<String> {
    let text = input.text()?;
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c));
    if is_plain && text.len() <= NAME_BYTES && !text.starts_with('.') {
        return Some(text.to_owned());
    }
    input.fail(format!("expected the name of {what}: up to {NAME_BYTES} letters, digits and marks among {marks}"))
}
