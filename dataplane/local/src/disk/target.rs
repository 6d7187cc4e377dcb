//! The targets of probes, to and from their stored form.

use std::collections::BTreeMap;

use legation_proto::HeaderValues;

use super::stored::{self, probe::Target as Stored};
use crate::definition::{CommandLine, Endpoint, HttpTarget, Target, TlsOptions};

pub(super) fn store(target: Target) -> Stored {
    let command_line = |CommandLine { program, arguments }| stored::CommandLine { program, arguments };
    let endpoint = |Endpoint { address, tls }| stored::Endpoint { address, tls: tls.as_ref().map(store_tls) };
    match target {
        Target::Http(http) => Stored::Http(store_http(&http)),
        Target::Tcp(address) => Stored::Tcp(address),
        Target::OwnPort(port) => Stored::OwnPort(port),
        Target::TcpWithTls(address, tls) => Stored::TcpWithTls(endpoint(Endpoint { address, tls: Some(tls) })),
        Target::Udp(address) => Stored::Udp(address),
        Target::Grpc { endpoint: at, service } => Stored::Grpc(stored::Grpc { endpoint: Some(endpoint(at)), service }),
        Target::H2Ping(at) => Stored::H2ping(endpoint(at)),
        Target::Script(command) => Stored::Script(command_line(command)),
        Target::Docker { container, command } => {
            Stored::Docker(stored::Docker { container, command: Some(command_line(command)) })
        }
        Target::OsService(unit) => Stored::OsService(unit),
    }
}

pub(super) fn load(target: Stored) -> Option<Target> {
    let command_line = |stored::CommandLine { program, arguments }| CommandLine { program, arguments };
    Some(match target {
        Stored::Http(http) => Target::Http(Box::new(load_http(http)?)),
        Stored::Tcp(address) => Target::Tcp(address),
        Stored::OwnPort(port) => Target::OwnPort(port),
        Stored::TcpWithTls(endpoint) => Target::TcpWithTls(endpoint.address, load_tls(endpoint.tls?)?),
        Stored::Udp(address) => Target::Udp(address),
        Stored::Grpc(grpc) => Target::Grpc { endpoint: load_endpoint(grpc.endpoint?)?, service: grpc.service },
        Stored::H2ping(endpoint) => Target::H2Ping(load_endpoint(endpoint)?),
        Stored::Script(command) => Target::Script(command_line(command)),
        Stored::Docker(it) => Target::Docker { container: it.container, command: command_line(it.command?) },
        Stored::OsService(unit) => Target::OsService(unit),
    })
}

fn load_endpoint(endpoint: stored::Endpoint) -> Option<Endpoint> {
    let tls = match endpoint.tls {
        Some(tls) => Some(load_tls(tls)?),
        None => None,
    };
    Some(Endpoint { address: endpoint.address, tls })
}

fn store_tls(tls: &TlsOptions) -> stored::Tls {
    stored::Tls { server_name: tls.server_name.as_ref().map(|name| name.to_str().into()), skip_verify: tls.skip_verify }
}

fn load_tls(tls: stored::Tls) -> Option<TlsOptions> {
    let server_name = tls.server_name.map(TryInto::try_into).transpose().ok()?;
    Some(TlsOptions { server_name, skip_verify: tls.skip_verify })
}

fn store_http(http: &HttpTarget) -> stored::Http {
    let stored::Tls { server_name: tls_server_name, skip_verify: tls_skip_verify } = store_tls(&http.tls);
    let mut headers = BTreeMap::<String, HeaderValues>::new();
    for (name, value) in &http.headers {
        headers.entry(name.to_string()).or_default().values.push(String::from_utf8_lossy(value.as_bytes()).into());
    }
    stored::Http {
        url: http.url.to_string(),
        method: http.method.to_string(),
        headers,
        body: http.body.to_vec(),
        follow_redirects: http.follow_redirects,
        accept_redirects: http.accept_redirects,
        tls_server_name,
        tls_skip_verify,
    }
}

fn load_http(http: stored::Http) -> Option<HttpTarget> {
    let headers = http.headers.into_iter().map(|(name, header)| (name, header.values)).collect();
    Some(HttpTarget {
        url: http.url.parse().ok()?,
        method: http.method.parse().ok()?,
        headers: HttpTarget::header_map(headers).ok()?,
        body: http.body.into(),
        follow_redirects: http.follow_redirects,
        accept_redirects: http.accept_redirects,
        tls: load_tls(stored::Tls { server_name: http.tls_server_name, skip_verify: http.tls_skip_verify })?,
    })
}
