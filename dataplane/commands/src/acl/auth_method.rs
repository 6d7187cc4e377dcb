//! `acl auth-method`.

use std::time::Duration;

use legation_hcl::{decode, format_duration, parse, parse_duration};
use serde_json::{Value, json};

use super::{
    kind::{Kind, keep_only, set},
    sheet::{Detail, Item, Sheet, text_of},
};
use crate::{Client, Report, Result, Run, data::Data};

const AUTH_METHOD: Kind = Kind {
    noun: "auth-method",
    route: "acl/auth-method",
    list_route: "acl/auth-methods",
    id: "Name",
    built_in: &[],
    sheet: |method, detail| {
        let config = format!("{:#}", method.get("Config").unwrap_or(&Value::Null));
        settings(Sheet::new(method, 15).keys(&["Name"]), detail).block("Config", &config)
    },
    entry: |method, detail| settings(Sheet::new(method, 14).titled("Name"), detail),
};

fn settings(sheet: Sheet<'_>, detail: Detail) -> Sheet<'_> {
    let sheet = sheet.keys(&["Type"]).home().keys_if_set(&["DisplayName"]).keys(&["Description"]);
    let rule = |rule: &Item| ["Selector", "BindNamespace"].map(|key| format!("{key}: {}", text_of(rule, key))).into();
    sheet.keys_if_set(&["MaxTokenTTL", "TokenLocality"]).list("NamespaceRules", "NamespaceRules", rule).meta(detail)
}

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Create an auth method
    #[command(after_help = "Example:\n  dataplane acl auth-method create --name ci --type jwt --config @ci.json")]
    Create {
        #[command(flatten)]
        named: Named,
        /// jwt, oidc or kubernetes
        #[arg(long = "type", value_name = "TYPE")]
        kind: String,
        #[command(flatten)]
        contents: Contents,
        #[command(flatten)]
        detail: Detail,
    },
    /// Show an auth method
    Read {
        #[command(flatten)]
        named: Named,
        #[command(flatten)]
        detail: Detail,
    },
    /// List the auth methods
    List(Detail),
    /// Change what is given of an auth method
    Update {
        #[command(flatten)]
        named: Named,
        #[command(flatten)]
        contents: Contents,
        /// Empty what is not given, but for the type
        #[arg(long)]
        no_merge: bool,
        #[command(flatten)]
        detail: Detail,
    },
    /// Delete an auth method, with its binding rules and its tokens
    Delete(Named),
}

#[derive(clap::Args)]
pub(crate) struct Named {
    /// The auth method's name
    #[arg(long)]
    name: String,
}

impl Named {
    async fn read(&self, client: &Client) -> Result<Item> {
        AUTH_METHOD.fetch(client.get(AUTH_METHOD.route).name(&self.name)).await
    }
}

#[derive(clap::Args)]
pub(crate) struct Contents {
    /// What people are shown in place of its name
    #[arg(long, value_name = "NAME")]
    display_name: Option<String>,
    /// What it is for
    #[arg(long)]
    description: Option<String>,
    /// How long a login's token lasts
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    max_token_ttl: Option<Duration>,
    /// Whether its tokens are local or global
    #[arg(long, value_name = "LOCALITY")]
    token_locality: Option<String>,
    /// How the description of its tokens starts, which may hold ${...}
    #[arg(long, value_name = "TEXT")]
    token_name_format: Option<String>,
    /// The namespace that a login's token has for its home, which may hold ${...}
    #[arg(long, value_name = "NAME")]
    namespace_rule_bind_namespace: Option<String>,
    /// Which logins that applies to [default: all]
    #[arg(long, value_name = "EXPRESSION", requires = "namespace_rule_bind_namespace")]
    namespace_rule_selector: Option<String>,
    /// Its whole Config: JSON, @FILE, or - for standard input
    #[arg(long)]
    config: Option<Data>,
    /// Config.Host: the URL of Kubernetes' API server
    #[arg(long, value_name = "URL")]
    kubernetes_host: Option<String>,
    /// Config.CACert: that server's CA as PEM, or @FILE
    #[arg(long, value_name = "PEM")]
    kubernetes_ca_cert: Option<Data>,
    /// Config.ServiceAccountJWT: a token that may review others, or @FILE
    #[arg(long, value_name = "JWT")]
    kubernetes_service_account_jwt: Option<Data>,
}

impl Contents {
    fn apply(self, mut method: Item) -> Result<Item> {
        let mut config: Item = match &self.config {
            Some(data) => decode(&parse(&data.to_string(), data.text()?.as_bytes())?)?.value,
            None => method.get("Config").and_then(Value::as_object).cloned().unwrap_or_default(),
        };
        let text = |data: Option<Data>| data.as_ref().map(Data::text).transpose();
        let kubernetes = [
            ("Host", self.kubernetes_host.map(Value::from)),
            ("CACert", text(self.kubernetes_ca_cert)?.map(Value::from)),
            ("ServiceAccountJWT", text(self.kubernetes_service_account_jwt)?.map(|jwt| jwt.trim().into())),
        ];
        set(&mut config, kubernetes);
        let rules = |namespace| json!([{"Selector": self.namespace_rule_selector, "BindNamespace": namespace}]);
        let changes = [
            ("NamespaceRules", self.namespace_rule_bind_namespace.map(rules)),
            ("DisplayName", self.display_name.map(Value::from)),
            ("Description", self.description.map(Value::from)),
            ("MaxTokenTTL", self.max_token_ttl.map(format_duration).map(Value::from)),
            ("TokenLocality", self.token_locality.map(Value::from)),
            ("TokenNameFormat", self.token_name_format.map(Value::from)),
            ("Config", Some(config.into())),
        ];
        set(&mut method, changes);
        Ok(method)
    }
}

impl Run for Command {
    async fn run(self, client: &Client) -> Result<Report> {
        match self {
            Self::Create { named, kind, contents, detail } => {
                let method = Item::from_iter([("Name".into(), named.name.into()), ("Type".into(), kind.into())]);
                AUTH_METHOD.create(client, contents.apply(method)?, detail).await
            }
            Self::Read { named, detail } => Ok(AUTH_METHOD.report(named.read(client).await?, detail)),
            Self::List(detail) => AUTH_METHOD.list(client.get(AUTH_METHOD.list_route), detail).await,
            Self::Update { named, contents, no_merge, detail } => {
                let mut method = named.read(client).await?;
                if no_merge {
                    keep_only(&mut method, &["Name", "Type"]);
                }
                AUTH_METHOD.update(client, contents.apply(method)?, detail).await
            }
            Self::Delete(named) => AUTH_METHOD.delete(client, &named.name).await,
        }
    }
}
