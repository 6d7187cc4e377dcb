//! `injector setup`: the ACLs by which pods log in. It may be run any number of times.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use legation_host::read_secret;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tracing::info;

use crate::{
    api::{ApiFlags, Legation, escaped},
    error::{Error, Result},
};

/// The description of the rules that are replaced. Those that an operator adds to the method are left alone.
const MANAGED: &str = "Managed by the chart";

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// JSON with authMethod (as the API takes it), policies (rules, by name) and bindingRules
    #[arg(long, short, value_name = "FILE")]
    file: PathBuf,
    /// A token that has acl:write
    #[arg(long, value_name = "FILE")]
    token_file: PathBuf,
    /// Where the Secret of an account that may review tokens is mounted, with its token and ca.crt
    #[arg(long, value_name = "DIR")]
    reviewer_dir: PathBuf,
    #[command(flatten)]
    api: ApiFlags,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Wanted {
    auth_method: Method,
    policies: BTreeMap<String, String>,
    binding_rules: Vec<Rule>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Method {
    name: String,
    config: Map<String, Value>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Rule {
    #[serde(default)]
    selector: String,
    bind_type: String,
    bind_name: String,
}

impl Flags {
    pub(crate) async fn run(self) -> Result<()> {
        let wanted = std::fs::read(&self.file).map_err(Error::io(format!("cannot read {}", self.file.display())))?;
        let Wanted { mut auth_method, policies, binding_rules } = serde_json::from_slice(&wanted)
            .map_err(|error| Error::Invalid(format!("{}: {error}", self.file.display())))?;
        for (key, file) in [("ServiceAccountJWT", "token"), ("CACert", "ca.crt")] {
            auth_method.config.insert(key.into(), read(&self.reviewer_dir.join(file))?.into());
        }

        let legation = Legation::new(&self.api, Some(read(&self.token_file)?));
        for (name, rules) in policies {
            let found = legation.get(&format!("acl/policy/name/{}", escaped(&name))).await?;
            let route = found.as_ref().map_or("acl/policy".into(), |found| format!("acl/policy/{}", id_of(found)));
            legation.put(&route, &json!({"Name": name, "Description": MANAGED, "Rules": rules})).await?;
        }
        let route = format!("acl/auth-method/{}", escaped(&auth_method.name));
        let route = if legation.get(&route).await?.is_some() { &route } else { "acl/auth-method" };
        legation.put(route, &json!(auth_method)).await?;
        replace_rules(&legation, &auth_method.name, &binding_rules).await?;
        info!("pods can log in by {:?}", auth_method.name);
        Ok(())
    }
}

/// New rules come before old ones go, so that no login in between lacks what both give it.
async fn replace_rules(legation: &Legation, method: &str, wanted: &[Rule]) -> Result<()> {
    let listed = legation.get(&format!("acl/binding-rules?authmethod={}", escaped(method))).await?.unwrap_or_default();
    let managed = listed.as_array().into_iter().flatten().filter(|rule| rule["Description"] == MANAGED);
    let present = Vec::from_iter(managed.filter_map(|rule| Some((id_of(rule), Rule::deserialize(rule).ok()?))));
    for rule in wanted.iter().filter(|rule| present.iter().all(|(_, other)| other != *rule)) {
        let mut body = json!(rule);
        (body["AuthMethod"], body["Description"]) = (method.into(), MANAGED.into());
        legation.put("acl/binding-rule", &body).await?;
    }
    for (id, _) in present.iter().filter(|(_, rule)| !wanted.contains(rule)) {
        legation.delete(&format!("acl/binding-rule/{id}")).await?;
    }
    Ok(())
}

fn id_of(found: &Value) -> &str {
    found["ID"].as_str().unwrap_or_default()
}

fn read(path: &Path) -> Result<String> {
    let text = read_secret(path).map_err(Error::io(format!("cannot read {}", path.display())))?;
    Ok(text.trim_start_matches('\u{feff}').trim().into())
}
