//! `acl binding-rule`.

use serde_json::Value;

use super::{
    kind::{Kind, keep_only, set},
    sheet::{Detail, Item, Sheet},
};
use crate::{Client, Report, Result, Run, args::key_and_value};

const WIDTH: usize = 14;

const BINDING_RULE: Kind = Kind {
    noun: "binding rule",
    route: "acl/binding-rule",
    list_route: "acl/binding-rules",
    id: "ID",
    built_in: &[],
    sheet: |rule, detail| settings(Sheet::new(rule, WIDTH).keys(&["ID"]), detail),
    entry: |rule, detail| settings(Sheet::new(rule, WIDTH).titled("ID"), detail),
};

fn settings(sheet: Sheet<'_>, detail: Detail) -> Sheet<'_> {
    let sheet = sheet.home().keys(&["AuthMethod", "Description", "BindType", "BindName"]);
    sheet.keys_if_set(&["BindVars"]).keys(&["Selector"]).meta(detail)
}

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Create a binding rule
    #[command(after_help = "Example:\n  dataplane acl binding-rule create --method ci --bind-name '${value.app}'")]
    Create {
        /// The auth method that it belongs to
        #[arg(long, value_name = "NAME")]
        method: String,
        #[command(flatten)]
        contents: Contents,
        #[command(flatten)]
        detail: Detail,
    },
    /// Show a binding rule
    Read {
        #[command(flatten)]
        rule: Id,
        #[command(flatten)]
        detail: Detail,
    },
    /// List the binding rules
    List {
        /// Only those of this auth method
        #[arg(long, value_name = "NAME")]
        method: Option<String>,
        #[command(flatten)]
        detail: Detail,
    },
    /// Change what is given of a binding rule
    Update {
        #[command(flatten)]
        rule: Id,
        #[command(flatten)]
        contents: Contents,
        /// Empty what is not given, but for the auth method
        #[arg(long)]
        no_merge: bool,
        #[command(flatten)]
        detail: Detail,
    },
    /// Delete a binding rule
    Delete(Id),
}

#[derive(clap::Args)]
pub(crate) struct Id {
    /// The rule's id, or a start of that which no other has
    #[arg(long)]
    id: String,
}

#[derive(clap::Args)]
pub(crate) struct Contents {
    /// What it is for
    #[arg(long)]
    description: Option<String>,
    /// Which logins it applies to [default: all]
    #[arg(long, value_name = "EXPRESSION")]
    selector: Option<String>,
    /// What it grants: service, node, role, policy or templated-policy [default: service]
    #[arg(long, value_name = "TYPE")]
    bind_type: Option<String>,
    /// The name of what it grants, which may hold ${...}
    #[arg(long, value_name = "NAME")]
    bind_name: Option<String>,
    /// A templated policy's variable, as in name=${value.app}
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    bind_vars: Vec<(String, String)>,
}

impl Contents {
    fn apply(self, mut rule: Item) -> Item {
        rule.entry("BindType").or_insert("service".into());
        if self.bind_type.as_ref().is_some_and(|kind| kind != "templated-policy") {
            rule.remove("BindVars");
        }
        let changes = [
            ("Description", self.description.map(Value::from)),
            ("Selector", self.selector.map(Value::from)),
            ("BindType", self.bind_type.map(Value::from)),
            ("BindName", self.bind_name.map(Value::from)),
            ("BindVars", Some(self.bind_vars).filter(|variables| !variables.is_empty()).map(Value::from_iter)),
        ];
        set(&mut rule, changes);
        rule
    }
}

impl Run for Command {
    async fn run(self, client: &Client) -> Result<Report> {
        match self {
            Self::Create { method, contents, detail } => {
                let rule = Item::from_iter([("AuthMethod".into(), method.into())]);
                BINDING_RULE.create(client, contents.apply(rule), detail).await
            }
            Self::Read { rule, detail } => Ok(BINDING_RULE.report(BINDING_RULE.read(client, &rule.id).await?, detail)),
            Self::List { method, detail } => {
                BINDING_RULE.list(client.get(BINDING_RULE.list_route).params("authmethod", method), detail).await
            }
            Self::Update { rule, contents, no_merge, detail } => {
                let mut rule = BINDING_RULE.read(client, &rule.id).await?;
                if no_merge {
                    keep_only(&mut rule, &["ID", "AuthMethod"]);
                }
                BINDING_RULE.update(client, contents.apply(rule), detail).await
            }
            Self::Delete(rule) => BINDING_RULE.delete(client, &BINDING_RULE.whole_id(client, &rule.id).await?).await,
        }
    }
}
