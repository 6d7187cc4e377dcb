//! `import`: copies what a running Consul holds.
//!
//! Legation answers Consul's routes, so one function reads a kind of thing from either cluster. What differs is written.

mod acl;
mod document;
mod external;
mod keys;
mod ledger;
mod mesh;
mod progress;
mod queries;
mod reader;
mod source;
mod survey;

use self::{ledger::Ledger, reader::Reader, source::Source, survey::Survey};
use crate::{Client, Error, Report, Result, Run};

pub(crate) const AFTER_HELP: &str = "\
The other connection flags and the CONSUL_* variables are for the dataplane. For Consul, put FROM_ before a variable, as \
in FROM_CONSUL_HTTP_TOKEN.

It exits with 2 if something could not be carried.

Example:
  dataplane import --from http://consul:8500 --from-token-file consul.token --dry-run";

#[derive(clap::Args)]
pub(crate) struct Import {
    /// Say what would be copied and what could not, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Copy only these parts [default: all]
    #[arg(long, value_enum, value_delimiter = ',', ignore_case = true, value_name = "PART")]
    only: Vec<Part>,
    #[command(flatten)]
    source: Source,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    /// Policies, roles, auth methods, binding rules and tokens
    Acl,
    /// Keys
    Kv,
    /// Config entries and intentions
    Mesh,
    /// Nodes that have no agent, with their services and checks
    External,
    /// Prepared queries
    Queries,
}

/// An import under way.
struct Transfer<'a> {
    consul: Reader<'a>,
    legation: Reader<'a>,
    /// The only way to write, and it leads to Legation.
    target: &'a Client,
    is_dry_run: bool,
    ledger: Ledger,
}

impl Run for Import {
    async fn run(self, client: &Client) -> Result<Report> {
        if client.scope("ns").or(client.scope("partition")).is_some() {
            let flags = "--namespace, --partition, CONSUL_NAMESPACE or CONSUL_PARTITION";
            return Err(Error::Invalid(format!("import copies the default namespace, and takes no {flags}")));
        }
        let source = self.source.client()?;
        let mut transfer = Transfer {
            consul: Reader::of_consul(&source, client.is_stale()),
            legation: Reader::of_legation(client),
            target: client,
            is_dry_run: self.dry_run,
            ledger: Ledger::default(),
        };
        let survey = survey::take(&mut transfer).await?;
        self.copy(&mut transfer, &survey).await.map_err(|error| match transfer.ledger.has_news() && !self.dry_run {
            true => Error::Unfinished(error.into()),
            false => error,
        })?;
        Ok(transfer.ledger.report(self.dry_run))
    }
}

impl Import {
    /// A query may lend a token, and intentions should be in force before there is an instance to call.
    async fn copy(&self, transfer: &mut Transfer<'_>, survey: &Survey) -> Result<()> {
        let parts = <Part as clap::ValueEnum>::value_variants();
        for part in parts.iter().filter(|part| self.only.is_empty() || self.only.contains(part)) {
            match part {
                Part::Acl => acl::copy(transfer, survey).await?,
                Part::Kv => keys::copy(transfer).await?,
                Part::Mesh => mesh::copy(transfer).await?,
                Part::External => external::copy(transfer).await?,
                Part::Queries => queries::copy(transfer).await?,
            }
        }
        Ok(())
    }
}
