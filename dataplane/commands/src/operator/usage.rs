//! `operator usage`.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::{Client, Report, Result, Run, text};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Count the nodes, the services and their instances
    Instances {
        /// Leave out the table of the mesh's instances
        #[arg(long, conflicts_with = "connect")]
        billable: bool,
        /// Show only that table
        #[arg(long)]
        connect: bool,
        /// Count in every datacenter
        #[arg(long)]
        all_datacenters: bool,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Datacenters {
    usage: BTreeMap<String, Usage>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Usage {
    nodes: u64,
    services: u64,
    service_instances: u64,
    billable_service_instances: u64,
    connect_service_instances: BTreeMap<String, u64>,
}

impl Run for Command {
    async fn run(self, client: &Client) -> Result<Report> {
        let Self::Instances { billable, connect, all_datacenters } = self;
        let reply = client.get("operator/usage").switch("global", all_datacenters).send().await?;
        let Datacenters { usage } = reply.json()?;
        let mut tables = Vec::new();
        if !connect {
            let rows = usage.iter().map(|(datacenter, usage)| {
                let counts = [usage.nodes, usage.services, usage.service_instances, usage.billable_service_instances];
                Vec::from_iter([datacenter.clone()].into_iter().chain(counts.map(|count| count.to_string())))
            });
            tables.push(text::table(&["Datacenter", "Nodes", "Services", "Instances", "Billable"], rows));
        }
        if !billable {
            let mut kinds = BTreeMap::<&String, u64>::new();
            for (kind, count) in usage.values().flat_map(|usage| &usage.connect_service_instances) {
                *kinds.entry(kind).or_default() += count;
            }
            tables.push(text::table(
                &["Type", "Instances"],
                kinds.into_iter().map(|(kind, count)| [kind.clone(), count.to_string()]),
            ));
        }
        Ok(Report::new(tables.join("\n"), reply.json()?))
    }
}
