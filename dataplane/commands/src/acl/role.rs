//! `acl role`.

use serde_json::Value;

use super::{
    entitlements::Entitlements,
    kind::{Kind, Pick, keep_only, set},
    sheet::{Detail, Item, Sheet},
    templated,
};
use crate::{Client, Report, Result, Run};

const WIDTH: usize = 14;

pub(super) const ROLE: Kind = Kind {
    noun: "role",
    route: "acl/role",
    list_route: "acl/roles",
    id: "ID",
    built_in: &[],
    sheet: |role, detail| {
        Sheet::new(role, WIDTH).keys(&["ID", "Name"]).home().keys(&["Description"]).meta(detail).entitlements()
    },
    entry: |role, detail| {
        Sheet::new(role, WIDTH).titled("Name").keys(&["ID"]).home().keys(&["Description"]).meta(detail).entitlements()
    },
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Create a role
    #[command(after_help = "Example:\n  dataplane acl role create --name developers --policy-name team")]
    Create {
        /// Its name
        #[arg(long)]
        name: String,
        #[command(flatten)]
        contents: Contents,
        #[command(flatten)]
        templated: templated::Given,
        #[command(flatten)]
        detail: Detail,
    },
    /// Show a role
    Read {
        #[command(flatten)]
        pick: Pick,
        #[command(flatten)]
        detail: Detail,
    },
    /// List the roles
    List(Detail),
    /// Add to a role, or change its name or description
    Update {
        #[command(flatten)]
        pick: Pick,
        #[command(flatten)]
        contents: Contents,
        #[command(flatten)]
        templated: templated::Changed,
        /// Keep nothing of what it has, but for the name
        #[arg(long)]
        no_merge: bool,
        #[command(flatten)]
        detail: Detail,
    },
    /// Delete a role, and every link to it
    Delete(Pick),
}

#[derive(clap::Args)]
pub(crate) struct Contents {
    /// What it is for
    #[arg(long)]
    description: Option<String>,
    #[command(flatten)]
    entitlements: Entitlements,
}

impl Contents {
    async fn apply(self, client: &Client, name: Option<String>, mut role: Item) -> Result<Item> {
        set(&mut role, [("Name", name.map(Value::from)), ("Description", self.description.map(Value::from))]);
        self.entitlements.add_to(client, &mut role).await?;
        Ok(role)
    }
}

impl Run for Command {
    async fn run(self, client: &Client) -> Result<Report> {
        match self {
            Self::Create { name, contents, templated, detail } => {
                let mut role = contents.apply(client, Some(name), Item::new()).await?;
                templated.add_to(&mut role)?;
                ROLE.create(client, role, detail).await
            }
            Self::Read { pick, detail } => Ok(ROLE.report(ROLE.picked(client, &pick).await?, detail)),
            Self::List(detail) => ROLE.list(client.get(ROLE.list_route), detail).await,
            Self::Update { pick, contents, templated, no_merge, detail } => {
                let mut role = ROLE.picked(client, &pick).await?;
                if no_merge {
                    keep_only(&mut role, &["ID", "Name"]);
                }
                templated.apply(&mut role)?;
                ROLE.update(client, contents.apply(client, pick.id.and(pick.name), role).await?, detail).await
            }
            Self::Delete(pick) => ROLE.delete(client, &ROLE.picked_id(client, &pick).await?).await,
        }
    }
}
