//! `acl policy`.

use serde_json::Value;

use super::{
    kind::{Kind, Pick, keep_only, set},
    sheet::{Detail, Item, Sheet, text_of},
};
use crate::{Client, Report, Result, Run, data::Data};

const WIDTH: usize = 14;

pub(super) const POLICY: Kind = Kind {
    noun: "policy",
    route: "acl/policy",
    list_route: "acl/policies",
    id: "ID",
    built_in: &[
        ("global-management", "00000000-0000-0000-0000-000000000001"),
        ("builtin/global-read-only", "00000000-0000-0000-0000-000000000002"),
    ],
    sheet: |policy, detail| {
        let sheet = Sheet::new(policy, WIDTH).keys(&["ID", "Name", "Description", "Datacenters"]);
        sheet.meta(detail).block("Rules", &text_of(policy, "Rules"))
    },
    entry: |policy, detail| {
        Sheet::new(policy, WIDTH).titled("Name").keys(&["ID", "Description", "Datacenters"]).meta(detail)
    },
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Create a policy
    #[command(after_help = "Example:\n  dataplane acl policy create --name team --rules @team.hcl")]
    Create {
        /// Its name
        #[arg(long)]
        name: String,
        #[command(flatten)]
        contents: Contents,
        #[command(flatten)]
        detail: Detail,
    },
    /// Show a policy
    Read {
        #[command(flatten)]
        pick: Pick,
        #[command(flatten)]
        detail: Detail,
    },
    /// List the policies
    List(Detail),
    /// Change what is given of a policy
    Update {
        #[command(flatten)]
        pick: Pick,
        #[command(flatten)]
        contents: Contents,
        /// Empty what is not given, but for the name
        #[arg(long)]
        no_merge: bool,
        #[command(flatten)]
        detail: Detail,
    },
    /// Delete a policy, and every link to it
    Delete(Pick),
}

#[derive(clap::Args)]
pub(crate) struct Contents {
    /// What it is for
    #[arg(long)]
    description: Option<String>,
    /// HCL or JSON, @FILE, or - for standard input
    #[arg(long)]
    rules: Option<Data>,
    /// A datacenter that it is confined to; may be repeated
    #[arg(long, value_name = "NAME")]
    valid_datacenter: Vec<String>,
}

impl Contents {
    fn apply(self, name: Option<String>, mut policy: Item) -> Result<Item> {
        let changes = [
            ("Name", name.map(Value::from)),
            ("Description", self.description.map(Value::from)),
            ("Rules", self.rules.as_ref().map(Data::text).transpose()?.map(Value::from)),
            ("Datacenters", Some(self.valid_datacenter).filter(|names| !names.is_empty()).map(Value::from)),
        ];
        set(&mut policy, changes);
        Ok(policy)
    }
}

impl Run for Command {
    async fn run(self, client: &Client) -> Result<Report> {
        match self {
            Self::Create { name, contents, detail } => {
                POLICY.create(client, contents.apply(Some(name), Item::new())?, detail).await
            }
            Self::Read { pick, detail } => Ok(POLICY.report(POLICY.picked(client, &pick).await?, detail)),
            Self::List(detail) => POLICY.list(client.get(POLICY.list_route), detail).await,
            Self::Update { pick, contents, no_merge, detail } => {
                let mut policy = POLICY.picked(client, &pick).await?;
                if no_merge {
                    keep_only(&mut policy, &["ID", "Name"]);
                }
                POLICY.update(client, contents.apply(pick.id.and(pick.name), policy)?, detail).await
            }
            Self::Delete(pick) => POLICY.delete(client, &POLICY.picked_id(client, &pick).await?).await,
        }
    }
}
