//! `acl templated-policy`, and the flags that give one to a token or a role.

use std::{collections::BTreeMap, path::PathBuf};

use legation_hcl::{Input, decode_all_with, load};
use serde_json::{Value, json};

use super::{
    entitlements::{TEMPLATED, append},
    policy::POLICY,
    sheet::{Detail, Item, Sheet, text_of},
};
use crate::{Client, Error, Report, Result, Run, text};

const WIDTH: usize = 17;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List the templated policies
    List,
    /// Show what a templated policy is for, and what it takes
    Read {
        /// Its name, such as builtin/service
        #[arg(long)]
        name: String,
        /// Show its schema and its rules too
        #[arg(long)]
        meta: bool,
    },
    /// Show the policy that a template makes
    #[command(after_help = "Example:\n  dataplane acl templated-policy preview --name builtin/service --var name:web")]
    Preview {
        /// The template's name
        #[arg(long, required_unless_present = "file")]
        name: Option<String>,
        /// A file with one TemplatedPolicy block, in place of --name and --var
        #[arg(long, conflicts_with = "name")]
        file: Option<PathBuf>,
        #[command(flatten)]
        variables: Variables,
    },
}

impl Run for Command {
    async fn run(self, client: &Client) -> Result<Report> {
        match self {
            Self::List => {
                let all: BTreeMap<String, Value> = client.get("acl/templated-policies").send().await?.all()?;
                Ok(Report::new(text::lines(all.keys()), json!(all)))
            }
            Self::Read { name, meta } => {
                let template: Item = client.get("acl/templated-policy/name").name(&name).send().await?.json()?;
                Ok(Report::new(describe(&template, meta), template.into()))
            }
            Self::Preview { name, file, variables } => {
                let uses = <[Value; 1]>::try_from(variables.uses(name, file)?);
                let [used] = uses.map_err(|_| Error::Invalid("the file must have one templated policy".into()))?;
                let name = used["TemplateName"].as_str().unwrap_or_default();
                let request = client.post("acl/templated-policy/preview").name(name).json(&used["TemplateVariables"]);
                Ok(POLICY.report(request.send().await?.json()?, Detail::default()))
            }
        }
    }
}

fn describe(template: &Item, meta: bool) -> String {
    let (name, schema) = (text_of(template, "TemplateName"), text_of(template, "Schema"));
    let (variables, flag) = if schema.is_empty() { ("None", "") } else { ("name", " -var name:NAME") };
    let sheet = Sheet::new(template, WIDTH).value("Name", &name).keys(&["Description"]);
    let mut sheet = sheet
        .value("Input variables", variables)
        .block("Example usage", &format!("\tdataplane acl token create -templated-policy {name}{flag}"));
    if meta {
        sheet = sheet.block("Schema", &schema).block("Raw Template", &text_of(template, "Template"));
    }
    sheet.into_text()
}

#[derive(clap::Args)]
pub(crate) struct Variables {
    /// What the templated policy is made out to
    #[arg(long = "var", value_name = "name:VALUE", value_parser = name_variable)]
    value: Option<String>,
}

fn name_variable(text: &str) -> Result<String, &'static str> {
    let parts = text.split_once(':').filter(|(key, _)| key.eq_ignore_ascii_case("name"));
    parts.map(|(_, value)| value.into()).ok_or("expected name:VALUE, since a template has no other variable")
}

impl Variables {
    /// The use of the named template with these variables, and the uses in a file.
    fn uses(self, template: Option<String>, file: Option<PathBuf>) -> Result<Vec<Value>> {
        if template.is_none() && self.value.is_some() {
            return Err(Error::Invalid("--var needs the name of a templated policy".into()));
        }
        let mut uses = Vec::from_iter(template.map(|template| use_of(&template, self.value)));
        if let Some(file) = file {
            uses.extend(decode_all_with(&load(&[file], &[])?, uses_in_file)?.value);
        }
        Ok(uses)
    }
}

fn use_of(template: &str, name: Option<String>) -> Value {
    json!({"TemplateName": template, "TemplateVariables": {"name": name.unwrap_or_default()}})
}

/// Reads blocks such as `TemplatedPolicy "builtin/service" { Name = "web" }`.
fn uses_in_file(file: &Input) -> Option<Vec<Value>> {
    let names = |blocks: &Input| blocks.list(|block| block.fields(|variables| variables.optional("name")));
    let templates = file.fields(|fields| fields.required_with("templated_policy", |labels| labels.map(names)))??;
    let uses = templates.iter().flat_map(|(template, names)| names.iter().map(|name| use_of(template, name.clone())));
    Some(uses.collect())
}

/// For a new token or role.
#[derive(clap::Args)]
pub(crate) struct Given {
    /// A templated policy, such as builtin/service
    #[arg(long, value_name = "NAME")]
    templated_policy: Option<String>,
    /// A file of TemplatedPolicy blocks
    #[arg(long, value_name = "FILE")]
    templated_policy_file: Option<PathBuf>,
    #[command(flatten)]
    variables: Variables,
}

impl Given {
    pub(super) fn add_to(self, item: &mut Item) -> Result<()> {
        append(item, TEMPLATED, self.variables.uses(self.templated_policy, self.templated_policy_file)?);
        Ok(())
    }
}

/// For an update.
#[derive(clap::Args)]
pub(crate) struct Changed {
    /// A templated policy to add
    #[arg(long, value_name = "NAME", group = "templated")]
    append_templated_policy: Option<String>,
    /// A file of TemplatedPolicy blocks to add
    #[arg(long, value_name = "FILE", group = "templated")]
    append_templated_policy_file: Option<PathBuf>,
    /// A templated policy in place of all that it has
    #[arg(long, value_name = "NAME", group = "templated")]
    replace_templated_policy: Option<String>,
    /// A file of TemplatedPolicy blocks in place of all that it has
    #[arg(long, value_name = "FILE", group = "templated")]
    replace_templated_policy_file: Option<PathBuf>,
    #[command(flatten)]
    variables: Variables,
}

impl Changed {
    pub(super) fn apply(self, item: &mut Item) -> Result<()> {
        if self.replace_templated_policy.is_some() || self.replace_templated_policy_file.is_some() {
            item.remove(TEMPLATED);
        }
        let templated_policy = self.append_templated_policy.or(self.replace_templated_policy);
        let templated_policy_file = self.append_templated_policy_file.or(self.replace_templated_policy_file);
        Given { templated_policy, templated_policy_file, variables: self.variables }.add_to(item)
    }
}

#[cfg(test)]
mod tests {
    use legation_hcl::{decode_with, parse};

    use super::*;

    #[test]
    fn a_file_lists_uses_in_hcl_or_json() {
        let uses = |text: &str| decode_with(&parse("file", text.as_bytes()).unwrap(), uses_in_file).unwrap().value;
        let hcl = r#"TemplatedPolicy "builtin/service" { Name = "web" }
                     TemplatedPolicy "builtin/service" { Name = "db" }
                     TemplatedPolicy "builtin/dns" {}"#;
        let json =
            r#"{"TemplatedPolicy": {"builtin/service": [{"Name": "web"}, {"name": "db"}], "builtin/dns": [{}]}}"#;
        let service = |name: &str| use_of("builtin/service", Some(name.into()));
        let expected = vec![use_of("builtin/dns", None), service("web"), service("db")];
        assert_eq!([uses(hcl), uses(json)], [expected.clone(), expected]);
    }
}
