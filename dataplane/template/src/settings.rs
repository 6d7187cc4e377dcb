//! What to render, and what to run. Each file holds a group's flags, beside the lines that read them.

mod exec;
mod owner;
mod template;
#[cfg(test)]
mod tests;
mod vault;

use std::{path::Path, time::Duration};

use legation_hcl::parse_duration;
use legation_host::Settings;

pub(crate) use self::{exec::Exec, template::Template, vault::VaultConfig};
use crate::limits::LONGEST_TIME;

/// What runs every command.
pub(crate) const SHELL: &str = "/bin/sh";
const WAIT: Wait = Wait { min: Duration::from_millis(100), max: Duration::from_secs(1) };
const FLAP_PENALTY: Duration = Duration::from_secs(5);
const FUEL: u64 = 50_000_000;

/// The templates of a process, of which there is at least one, and its children.
#[derive(Debug)]
pub struct Config {
    pub(crate) templates: Vec<Template>,
    pub(crate) children: Vec<Exec>,
    pub(crate) vault: VaultConfig,
    pub(crate) flap_penalty: Duration,
    pub(crate) fuel: u64,
}

/// For how long templates are rendered, and where to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Whenever their data changes.
    Live,
    /// Once each. Any error ends the run.
    Once,
    /// Once each, to standard output. Nothing is written or run.
    DryRun,
}

/// A rendering waits until nothing has changed for `min`, but for no longer than `max`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Wait {
    pub(crate) min: Duration,
    pub(crate) max: Duration,
}

/// The flags of every command that renders.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Templates")]
pub struct TemplateFlags {
    /// A Jinja template to keep rendered; X.j2 alone renders to X. May be repeated
    #[arg(long, value_name = "SRC[:DEST[:COMMAND[:PARAMS]]]")]
    template: Vec<String>,
    /// Render once nothing has changed for MIN, and at the latest MAX after a change [default: 100ms:1s]
    #[arg(long, value_name = "MIN[:MAX]")]
    template_wait: Option<String>,
    /// The longest that the changes of an endpoint which flaps are held back [default: 5s]
    #[arg(long, value_name = "DURATION")]
    template_flap_penalty: Option<String>,
    /// About how many operations one rendering may take [default: 50000000]
    #[arg(long, value_name = "NUMBER")]
    template_fuel: Option<String>,
    #[command(flatten)]
    exec: exec::ExecFlags,
    #[command(flatten)]
    vault: vault::VaultFlags,
}

impl TemplateFlags {
    /// Adds templates that were given with no flag.
    pub fn extend(&mut self, templates: impl IntoIterator<Item = String>) {
        self.template.extend(templates);
    }

    /// Gives nothing if there are no templates, which is a fault if they `are_required`.
    pub fn read(&self, settings: &mut Settings, are_required: bool) -> Option<Config> {
        let wait = settings.one("template-wait", &self.template_wait, "template_wait").parse_with(parse_wait);
        let penalty = settings.one("template-flap-penalty", &self.template_flap_penalty, "template_flap_penalty");
        let flap_penalty = penalty.parse_with(parse_time).unwrap_or(FLAP_PENALTY);
        let fuel = settings.one("template-fuel", &self.template_fuel, "template_fuel").parse_with(parse_fuel);
        let (children, vault) = (self.exec.read(settings), self.vault.read(settings));

        let flag = settings.repeated_flag("template", &self.template);
        let is_given = flag.is_given() || settings.files().get("template").is_some();
        if !is_given && (are_required || !children.is_empty()) {
            let reason = if are_required { "there is nothing to render" } else { "--exec runs what reads templates" };
            flag.report_absence(format!("required (or a `template` block in a config file): {reason}"));
        }
        let templates = template::read_all(&flag, settings.files(), wait.unwrap_or(WAIT));
        let has_commands = templates.iter().any(|it| it.command.is_some() || it.check_command.is_some());
        if (has_commands || !children.is_empty()) && !Path::new(SHELL).exists() {
            flag.place().fault(format!("commands are run by {SHELL}, which this system lacks"));
        }
        (!templates.is_empty()).then(|| Config { templates, children, vault, flap_penalty, fuel: fuel.unwrap_or(FUEL) })
    }
}

fn parse_time(text: &str) -> Result<Duration, String> {
    let time = if text == "0" { Duration::ZERO } else { parse_duration(text).map_err(|error| error.to_string())? };
    if time > LONGEST_TIME { Err(format!("{text:?} is more than a year")) } else { Ok(time) }
}

fn parse_wait(text: &str) -> Result<Wait, String> {
    let (min, max) = text.split_once(':').map_or((text, None), |(min, max)| (min, Some(max)));
    let min = parse_time(min)?;
    match max.map(parse_time).transpose()?.unwrap_or(min * 10) {
        max if max < min => Err(format!("in {text:?} the longest wait is shorter than the shortest")),
        max => Ok(Wait { min, max }),
    }
}

fn parse_fuel(text: &str) -> Result<u64, String> {
    text.parse().ok().filter(|fuel| *fuel > 0).ok_or_else(|| format!("{text:?} is not a whole number above 0"))
}
