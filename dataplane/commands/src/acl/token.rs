//! `acl token`.

mod update;

use std::time::Duration;

use legation_hcl::{format_duration, parse_duration};
use legation_proto::acl::{ANONYMOUS_ID, ANONYMOUS_SECRET};
use serde_json::{Value, json};

use super::{
    entitlements::{Entitlements, ROLES, append, links},
    kind::{Kind, set},
    policy::POLICY,
    role::ROLE,
    sheet::{Detail, Item, Sheet, objects},
    templated,
};
use crate::{Client, Report, Result, Run};

const WIDTH: usize = 18;

pub(super) const TOKEN: Kind = Kind {
    noun: "token",
    route: "acl/token",
    list_route: "acl/tokens",
    id: "AccessorID",
    built_in: &[(ANONYMOUS_SECRET, ANONYMOUS_ID)],
    sheet,
    entry: sheet,
};

fn sheet(token: &Item, detail: Detail) -> Sheet<'_> {
    Sheet::new(token, WIDTH)
        .keys(&["AccessorID", "SecretID"])
        .home()
        .keys(&["Description", "Local"])
        .labelled_if_set("Auth Method", "AuthMethod")
        .time_if_set("Create Time", "CreateTime")
        .time_if_set("Expiration Time", "ExpirationTime")
        .meta(detail)
        .entitlements()
}

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Create a token
    #[command(after_help = "Example:\n  dataplane acl token create --service-identity web --expires-ttl 24h")]
    Create(Create),
    /// Show a token
    Read(Read),
    /// List the tokens
    List(Detail),
    /// Change what is given of a token
    Update(update::Update),
    /// Create a token that may do what another may, and expires with it
    Clone {
        #[command(flatten)]
        original: Accessor,
        /// What the new one is for [default: the original's]
        #[arg(long)]
        description: Option<String>,
    },
    /// Delete a token
    Delete(Accessor),
}

#[derive(clap::Args)]
pub(crate) struct Accessor {
    /// The token's accessor, a start of that which no other has, or `anonymous`
    #[arg(long, alias = "id", value_name = "ID")]
    accessor_id: String,
}

impl Run for Command {
    async fn run(self, client: &Client) -> Result<Report> {
        match self {
            Self::Create(create) => create.run(client).await,
            Self::Read(read) => read.run(client).await,
            Self::List(detail) => TOKEN.list(client.get(TOKEN.list_route), detail).await,
            Self::Update(update) => update.run(client).await,
            Self::Clone { original, description } => {
                let request = client.put(TOKEN.route).name(&TOKEN.whole_id(client, &original.accessor_id).await?);
                let reply = request.name("clone").json(&json!({"Description": description})).send().await?;
                Ok(TOKEN.report(reply.json()?, Detail::default()))
            }
            Self::Delete(token) => TOKEN.delete(client, &TOKEN.whole_id(client, &token.accessor_id).await?).await,
        }
    }
}

/// The flags that both a new token and an update take.
#[derive(clap::Args)]
struct Contents {
    /// What it is for
    #[arg(long)]
    description: Option<String>,
    #[command(flatten)]
    entitlements: Entitlements,
    /// A role's id, or the start of one; may be repeated
    #[arg(long, value_name = "ID")]
    role_id: Vec<String>,
    /// A role's name; may be repeated
    #[arg(long, value_name = "NAME")]
    role_name: Vec<String>,
}

impl Contents {
    async fn add_to(self, client: &Client, token: &mut Item) -> Result<()> {
        set(token, [("Description", self.description.map(Value::from))]);
        append(token, ROLES, links(client, &ROLE, &self.role_id, &self.role_name).await?);
        self.entitlements.add_to(client, token).await
    }
}

#[derive(clap::Args)]
pub(crate) struct Create {
    #[command(flatten)]
    contents: Contents,
    #[command(flatten)]
    templated: templated::Given,
    /// How long it lasts, of at least a minute [default: for ever]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    expires_ttl: Option<Duration>,
    /// Mark it as not for other datacenters
    #[arg(long)]
    local: bool,
    /// Its accessor [default: a random one]
    #[arg(long, value_name = "UUID")]
    accessor: Option<String>,
    /// Its secret, which other users can see here [default: a random one]
    #[arg(long, value_name = "UUID")]
    secret: Option<String>,
    #[command(flatten)]
    detail: Detail,
}

impl Run for Create {
    async fn run(self, client: &Client) -> Result<Report> {
        let mut token = Item::new();
        let given = [
            ("AccessorID", self.accessor.map(Value::from)),
            ("SecretID", self.secret.map(Value::from)),
            ("ExpirationTTL", self.expires_ttl.map(format_duration).map(Value::from)),
            ("Local", Some(self.local.into())),
        ];
        set(&mut token, given);
        self.templated.add_to(&mut token)?;
        self.contents.add_to(client, &mut token).await?;
        TOKEN.create(client, token, self.detail).await
    }
}

#[derive(clap::Args)]
pub(crate) struct Read {
    /// The token's accessor, a start of that which no other has, or `anonymous`
    #[arg(long, alias = "id", value_name = "ID", required_unless_present = "own")]
    accessor_id: Option<String>,
    /// The token that this command runs with, which needs no permission
    #[arg(long = "self", conflicts_with_all = ["accessor_id", "expanded"])]
    own: bool,
    /// Show its roles and the rules of all its policies too
    #[arg(long)]
    expanded: bool,
    #[command(flatten)]
    detail: Detail,
}

impl Run for Read {
    async fn run(self, client: &Client) -> Result<Report> {
        let id = if self.own {
            "self".into()
        } else {
            TOKEN.whole_id(client, &self.accessor_id.unwrap_or_default()).await?
        };
        let token =
            TOKEN.fetch(client.get(TOKEN.route).name(&id).params("expanded", self.expanded.then_some(true))).await?;
        let mut sheets = vec![sheet(&token, self.detail)];
        sheets.extend(objects(&token, "ExpandedRoles").map(|role| (ROLE.sheet)(role, self.detail)));
        sheets.extend(objects(&token, "ExpandedPolicies").map(|policy| (POLICY.sheet)(policy, self.detail)));
        Ok(Report::new(Sheet::join(sheets), token.into()))
    }
}
