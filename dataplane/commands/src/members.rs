//! `members`.

use std::collections::BTreeMap;

use regex_lite::Regex;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Client, Report, Result, Run, client::or_default, text};

/// The exit code when no member matches.
const NONE_FOUND: u8 = 2;

#[derive(clap::Args)]
pub(crate) struct Members {
    /// Only those whose status matches: alive, leaving, left or failed
    #[arg(long, value_name = "REGEX")]
    status: Option<Regex>,
    /// Only those that match, as in 'Tags.role == "consul"'
    #[arg(long, value_name = "EXPRESSION")]
    filter: Option<String>,
    /// Show all of each member's tags
    #[arg(long)]
    detailed: bool,
    /// List the servers of every datacenter
    #[arg(long)]
    wan: bool,
    #[arg(long, hide = true)]
    segment: Option<String>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Member {
    name: String,
    addr: String,
    port: u16,
    status: u8,
    #[serde(deserialize_with = "or_default")]
    tags: BTreeMap<String, String>,
}

impl Run for Members {
    async fn run(self, client: &Client) -> Result<Report> {
        let request = client.get("agent/members").switch("wan", self.wan).params("segment", &self.segment);
        let mut members: Vec<Member> = request.params("filter", &self.filter).send().await?.all()?;
        members.retain(|member| self.status.as_ref().is_none_or(|wanted| wanted.is_match(member.status())));
        members.sort_by_cached_key(|member| (!member.is_server(), member.name.clone()));

        let columns: &[_] = if self.detailed { &["Tags"] } else { &["Type", "Build", "Protocol", "DC"] };
        let header = [&["Node", "Address", "Status"], columns].concat();
        let table = text::table(&header, members.iter().map(|member| member.row(self.detailed)));
        let code = if members.is_empty() { NONE_FOUND } else { 0 };
        Ok(Report::new(table, json!(members)).if_empty("No member matches.").exit_with(code))
    }
}

impl Member {
    fn row(&self, is_detailed: bool) -> Vec<String> {
        let host = if self.addr.contains(':') { format!("[{}]", self.addr) } else { self.addr.clone() };
        let mut row = vec![self.name.clone(), format!("{host}:{}", self.port), self.status().into()];
        if is_detailed {
            row.push(text::pairs(&self.tags, ","));
        } else {
            let kind = if self.is_server() { "server" } else { "client" };
            let version = self.tag("build").split(':').next().unwrap_or_default();
            row.extend([kind, version, self.tag("vsn"), self.tag("dc")].map(String::from));
        }
        row
    }

    fn status(&self) -> &'static str {
        ["none", "alive", "leaving", "left", "failed"].get(usize::from(self.status)).unwrap_or(&"unknown")
    }

    fn is_server(&self) -> bool {
        self.tag("role") == "consul"
    }

    fn tag(&self, name: &str) -> &str {
        self.tags.get(name).map_or("-", String::as_str)
    }
}
