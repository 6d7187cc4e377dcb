//! `services`.

mod exports;

use std::{collections::BTreeMap, path::PathBuf};

use legation_hcl::{Input, Value, decode_all_with, load};
use legation_local::ServiceDefinition;
use serde::Serialize;
use serde_json::json;

use crate::{Client, Error, Report, Result, Run, args::key_and_value, client::Request, data::Written, report, text};

const REGISTER: &str = "agent/service/register";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Register a service from flags, or the services of config files
    #[command(after_help = "Examples:\n  dataplane services register web.hcl\n  \
                            dataplane services register --name web --port 8080 --tag v1")]
    Register(Box<Register>),
    /// Deregister a service by its id, or the services of config files
    Deregister(Deregister),
    /// Let peers or other partitions find and call a service, beside those that already may
    #[command(after_help = "Example:\n  dataplane services export --name api --consumer-peers east")]
    Export(exports::Export),
    /// List the exported services, each with its consumers
    ExportedServices,
}

impl Run for Command {
    async fn run(self, client: &Client) -> Result<Report> {
        let (done, requests) = match self {
            Self::Register(register) => ("Registered", register.requests(client)?),
            Self::Deregister(deregister) => ("Deregistered", deregister.requests(client)?),
            Self::Export(export) => return export.run(client).await,
            Self::ExportedServices => return exports::list(client).await,
        };
        let (total, mut ids) = (requests.len(), Vec::new());
        for (id, request) in requests {
            request.send().await.map_err(|error| error.after(ids.len(), total, "services"))?;
            ids.push(id);
        }
        Ok(Report::new(text::lines(ids.iter().map(|id| format!("{done} {id}"))), ids.into()))
    }
}

#[derive(clap::Args)]
pub(crate) struct Register {
    /// Files in HCL or JSON with `service` blocks, or folders of them
    #[arg(value_name = "FILE", required_unless_present = "name", conflicts_with = "ServiceFlags")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    service: ServiceFlags,
}

#[derive(clap::Args)]
struct ServiceFlags {
    /// The service's name
    #[arg(long)]
    name: Option<String>,
    /// Its id on this node [default: its name]
    #[arg(long)]
    id: Option<String>,
    /// Its address [default: the node's]
    #[arg(long)]
    address: Option<String>,
    /// Its port
    #[arg(long)]
    port: Option<u16>,
    /// A tag; may be repeated
    #[arg(long)]
    tag: Vec<String>,
    /// Metadata; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    meta: Vec<(String, String)>,
    /// Another address, such as wan=HOST:PORT; may be repeated
    #[arg(long, value_name = "TAG=ADDRESS", value_parser = tagged_address)]
    tagged_address: Vec<(String, Address)>,
    /// Its kind, if it is a proxy or a gateway
    #[arg(long)]
    kind: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Address {
    address: String,
    port: u16,
}

fn tagged_address(text: &str) -> Result<(String, Address), &'static str> {
    let (tag, address) = key_and_value(text)?;
    let (host, port) = match address.rsplit_once(':') {
        Some((host, port)) if host.ends_with(']') || !host.contains(':') => {
            (host, port.parse().map_err(|_| "the port is not a number up to 65535")?)
        }
        _ => (address.as_str(), 0),
    };
    Ok((tag, Address { address: host.trim_matches(['[', ']']).into(), port }))
}

impl Register {
    fn requests(self, client: &Client) -> Result<Vec<(String, Request<'_>)>> {
        let ServiceFlags { name: Some(name), id, address, port, tag, meta, tagged_address, kind } = self.service else {
            let request = |(service, block): (ServiceDefinition, _)| {
                (service.id().to_owned(), client.put(REGISTER).json(&Written(&block)))
            };
            return Ok(defined_in(self.files)?.into_iter().map(request).collect());
        };
        let id = id.filter(|id| !id.is_empty()).unwrap_or_else(|| name.clone());
        let service = json!({
            "ID": id, "Name": name, "Kind": kind, "Address": address, "Port": port, "Tags": tag,
            "Meta": BTreeMap::from_iter(meta), "TaggedAddresses": BTreeMap::from_iter(tagged_address),
        });
        Ok(vec![(id, client.put(REGISTER).json(&service))])
    }
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub(crate) struct Deregister {
    /// Files in HCL or JSON with `service` blocks, or folders of them
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The service's id on this node
    #[arg(long)]
    id: Option<String>,
}

impl Deregister {
    fn requests(self, client: &Client) -> Result<Vec<(String, Request<'_>)>> {
        let request = |id: &str| client.put("agent/service/deregister").name(id);
        if let Some(id) = self.id {
            return Ok(vec![(id.clone(), request(&id))]);
        }
        let in_its_namespace = |(service, _): (ServiceDefinition, _)| {
            let namespace = service.tenancy().as_ref().map(|named| &named.namespace).filter(|name| !name.is_empty());
            let request = request(service.id());
            let request = if let Some(name) = namespace { request.without("ns").param("ns", name) } else { request };
            (service.id().to_owned(), request)
        };
        Ok(defined_in(self.files)?.into_iter().map(in_its_namespace).collect())
    }
}

/// Each service and its block, once all are known to be sound. The files may configure other things too.
fn defined_in(paths: Vec<PathBuf>) -> Result<Vec<(ServiceDefinition, Value)>> {
    let (folders, files): (Vec<_>, Vec<_>) = paths.into_iter().partition(|path| path.is_dir());
    let service = |input: &Input| Some((input.decode::<ServiceDefinition>()?, (*input.values().first()?).clone()));
    let decoded = decode_all_with(&load(&files, &folders)?, |input| {
        input.fields(|fields| {
            for key in ["check", "checks"] {
                fields.warn(key, "only the checks inside a service are registered with it");
            }
            let services = ["service", "services"].map(|key| fields.list_with(key, service)).concat();
            fields.ignore_rest();
            services
        })
    })?;
    decoded.warnings.iter().for_each(report::warn);
    if decoded.value.is_empty() {
        return Err(Error::Invalid("the files define no service: put each one under the key `service`".into()));
    }
    Ok(decoded.value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tagged_address_may_have_a_port() {
        let read = |text| tagged_address(text).map(|(_, Address { address, port })| format!("{address} {port}")).ok();
        let read = ["a=host:80", "a=host", "a=[::1]:80", "a=::1", "a=[::1]", "a=host:x", "host"].map(read);
        let expected = [Some("host 80"), Some("host 0"), Some("::1 80"), Some("::1 0"), Some("::1 0"), None, None];
        assert_eq!(read.each_ref().map(Option::as_deref), expected);
    }
}
