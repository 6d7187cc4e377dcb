//! `resource`.

mod files;
mod transport;

use std::path::PathBuf;

use legation_resource_api::{Id, ListRequest, Resource, Schema, Tenancy};
use serde_json::json;

use self::{files::resources_in, transport::Transport};
use crate::{Client, Report, Result, Run, text};

#[derive(clap::Args)]
#[command(arg_required_else_help = true)]
pub(crate) struct Resources {
    #[command(subcommand)]
    command: Command,
    /// Use the dataplane's gRPC port, and not its HTTP API
    #[arg(long, global = true)]
    grpc: bool,
    /// HOST:PORT, which implies --grpc [default: $CONSUL_GRPC_ADDR, or port 8502 beside a plain HTTP API]
    #[arg(long, global = true, value_name = "ADDRESS")]
    grpc_addr: Option<String>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Create or replace the resources of files
    #[command(after_help = "Example:\n  dataplane resource apply -f api.hcl")]
    Apply {
        /// A file in HCL, JSON or YAML, or - for standard input; may be repeated
        #[arg(short, long = "file", alias = "f", value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
    },
    /// Print a resource as JSON
    #[command(after_help = "Example:\n  dataplane resource read catalog.v2.Service api")]
    Read(Named),
    /// Print the resources of a type as JSON
    #[command(after_help = "Example:\n  dataplane resource list catalog.v2.Service")]
    List {
        /// group.version.Kind
        #[arg(value_name = "TYPE")]
        schema: Schema,
        /// Only those whose names start with this
        #[arg(long, alias = "p", value_name = "PREFIX")]
        name_prefix: Option<String>,
    },
    /// Delete a resource, and all that it owns
    Delete(Named),
}

#[derive(clap::Args)]
struct Named {
    /// group.version.Kind
    #[arg(value_name = "TYPE", required_unless_present = "files", requires = "name")]
    schema: Option<Schema>,
    /// The resource's name
    name: Option<String>,
    /// In place of these, each resource of a file, or of standard input for -; may be repeated
    #[arg(short, long = "file", alias = "f", value_name = "FILE", conflicts_with = "schema")]
    files: Vec<PathBuf>,
}

impl Named {
    fn resources(self) -> Result<Vec<Resource>> {
        let Some((schema, name)) = self.schema.zip(self.name) else { return resources_in(&self.files, false) };
        let id = Id { r#type: Some(schema.into()), name, ..Id::default() };
        Ok(vec![Resource { id: Some(id), ..Resource::default() }])
    }
}

#[derive(Clone, Copy)]
enum Action {
    Apply,
    Read,
    Delete,
}

impl Run for Resources {
    async fn run(self, client: &Client) -> Result<Report> {
        let connect = Transport::connect(client, self.grpc, self.grpc_addr);
        let (action, resources) = match self.command {
            Command::Apply { files } => (Action::Apply, resources_in(&files, true)?),
            Command::Read(named) => (Action::Read, named.resources()?),
            Command::Delete(named) => (Action::Delete, named.resources()?),
            Command::List { schema, name_prefix } => {
                let (r#type, tenancy) = (Some(schema.into()), Some(completed(Tenancy::default(), client)));
                let request = ListRequest { r#type, tenancy, name_prefix: name_prefix.unwrap_or_default() };
                return Ok(Report::document(&connect.await?.list(request).await?, "  "));
            }
        };
        action.run(resources, connect.await?, client).await
    }
}

impl Action {
    /// Takes one resource at a time, so that an owner can come before what it owns.
    async fn run(self, resources: Vec<Resource>, mut transport: Transport<'_>, client: &Client) -> Result<Report> {
        let (total, mut names, mut answers) = (resources.len(), Vec::new(), Vec::new());
        for mut resource in resources {
            let id = resource.id.get_or_insert_default();
            id.tenancy = Some(completed(id.tenancy.take().unwrap_or_default(), client));
            let (id, name) = (id.clone(), format!("{} {}", id.r#type.clone().unwrap_or_default(), id.name));
            let answer = match self {
                Self::Apply => transport.write(resource).await,
                Self::Read => transport.read(id).await,
                Self::Delete => transport.delete(id, resource.version).await.map(|()| name.as_str().into()),
            };
            answers.push(answer.map_err(|error| error.after(names.len(), total, "resources"))?);
            names.push(name);
        }
        let done = |verb| text::lines(names.iter().map(|name| format!("{verb} {name}")));
        Ok(match (self, &answers[..]) {
            (Self::Apply, _) => Report::new(done("Applied"), json!({"resources": answers})),
            (Self::Delete, _) => Report::new(done("Deleted"), answers.into()),
            (Self::Read, [one]) => Report::document(one, "  "),
            (Self::Read, _) => Report::document(&json!({"resources": answers}), "  "),
        })
    }
}

/// The flags say what a file leaves out.
fn completed(mut tenancy: Tenancy, client: &Client) -> Tenancy {
    for (part, param) in [(&mut tenancy.partition, "partition"), (&mut tenancy.namespace, "ns")] {
        if part.is_empty() {
            *part = client.scope(param).unwrap_or_default().into();
        }
    }
    tenancy
}
