//! One template, from a flag or from a block.

use std::{
    fs,
    path::{Path, PathBuf, absolute},
    time::Duration,
};

use legation_hcl::{Fields, Input, decode, parse_json, parse_yaml, to_text};
use legation_host::Setting;
use serde_json::{Map, Value as Json};

use super::{Wait, owner, parse_time, parse_wait};
use crate::protocol::{Escape, Files};

const SUFFIXES: [&str; 3] = [".j2", ".jinja", ".jinja2"];
const PARAMS_SUFFIXES: [&str; 3] = [".json", ".yaml", ".yml"];
const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);
const ESCAPES: [(&str, Escape); 4] =
    [("none", Escape::None), ("html", Escape::Markup), ("xml", Escape::Markup), ("json", Escape::Json)];

type Params = Map<String, Json>;

#[derive(Clone, Debug)]
pub(crate) struct Template {
    pub(crate) files: Files,
    pub(crate) params: Params,
    pub(crate) escape: Escape,
    pub(crate) wait: Wait,
    pub(crate) command: Option<String>,
    pub(crate) check_command: Option<String>,
    pub(crate) command_timeout: Duration,
    pub(crate) mode: Option<u32>,
    pub(crate) user: Option<u32>,
    pub(crate) group: Option<u32>,
}

/// Flags add to the files' blocks.
pub(super) fn read_all(flag: &Setting, files: &mut Fields, wait: Wait) -> Vec<Template> {
    let mut taken = Vec::new();
    let mut claim = |place: &Input, template: Template| {
        let destination = whole(&template.files.destination);
        if taken.contains(&destination) {
            return place.fail(format!("two templates render to {}", template.files.destination));
        }
        taken.push(destination);
        Some(template)
    };
    let mut templates = files.list_with("template", |block| claim(block, Template::of_block(block, wait)?));
    let given = flag.parse_all_with(|text| Template::of_flag(text, wait));
    templates.extend(given.into_iter().filter_map(|template| claim(flag.place(), template)));
    for Template { files, .. } in templates.iter().filter(|template| taken.contains(&whole(&template.files.source))) {
        flag.place().fault(format!("{} is a template, and would be overwritten by a rendering", files.source));
    }
    templates
}

impl Template {
    pub(crate) fn new(source: &str, destination: Option<&str>, wait: Wait) -> Result<Self, String> {
        let destination = destination.or_else(|| without_suffix(source, &SUFFIXES));
        let destination = destination.ok_or_else(|| format!("{source:?} does not end in .j2: name its destination"))?;
        if Path::new(destination).file_name().is_none() || destination.ends_with('/') {
            return Err(format!("the destination {destination:?} is not the name of a file"));
        }
        let escape = match destination.rsplit_once('.').map(|(_, kind)| kind.to_ascii_lowercase()).as_deref() {
            Some("html" | "htm" | "xml" | "svg") => Escape::Markup,
            Some("json" | "js" | "yaml" | "yml" | "toml") => Escape::Json,
            _ => Escape::None,
        };
        Ok(Self {
            files: Files { source: source.into(), destination: destination.into() },
            params: Params::new(),
            escape,
            wait,
            command: None,
            check_command: None,
            command_timeout: COMMAND_TIMEOUT,
            mode: None,
            user: None,
            group: None,
        })
    }

    fn of_file(source: &str, destination: Option<&str>, wait: Wait) -> Result<Self, String> {
        if without_suffix(source, &[".erb"]).is_some() {
            return Err(format!(
                "{source} is ERB, and templates are Jinja: run consul-templaterb against the HTTP API"
            ));
        }
        match fs::metadata(source) {
            Ok(found) if found.is_file() => Self::new(source, destination, wait),
            Ok(_) => Err(format!("the template {source} is not a file")),
            Err(error) => Err(format!("cannot read the template {source:?}: {error}")),
        }
    }

    fn of_flag(text: &str, wait: Wait) -> Result<Self, String> {
        let mut parts = text.splitn(3, ':').map(|part| Some(part).filter(|part| !part.is_empty()));
        let [source, destination, rest] = [(); 3].map(|()| parts.next().flatten());
        let template = Self::of_file(source.unwrap_or_default(), destination, wait)?;
        let (command, params) = command_and_params(rest.unwrap_or_default())?;
        Ok(Self { command: (!command.trim().is_empty()).then(|| command.into()), params, ..template })
    }

    fn of_block(block: &Input, wait: Wait) -> Option<Self> {
        let read = |fields: &mut Fields| {
            let source = fields.required_with("source", Input::text);
            let destination = fields.with("destination", Input::text);
            let wait = fields.with("wait", |input| input.accept(parse_wait(&input.literal()?))).unwrap_or(wait);
            let from_file = fields.with("params_file", |input| input.accept(params_in_file(input.text()?)));
            let params = from_file.unwrap_or_default().into_iter().chain(fields.or_default::<Params>("params"));
            let [command, check_command] =
                ["command", "check_command"].map(|key| fields.nonzero(key).and_then(|input| input.decode()));
            let timeout = fields.with("command_timeout", |input| input.accept(parse_time(&input.literal()?)));
            let escape = fields.with("escape", |input| input.word(&ESCAPES));
            let mode = fields.with("mode", |input| input.accept(parse_mode(input.text()?)));
            let user = fields.with("user", |input| input.accept(owner::user(&input.literal()?)));
            let group = fields.with("group", |input| input.accept(owner::group(&input.literal()?)));

            let plain = block.at("source").accept(Self::of_file(source?, destination, wait))?;
            let (escape, command_timeout) = (escape.unwrap_or(plain.escape), timeout.unwrap_or(COMMAND_TIMEOUT));
            let params = params.collect();
            Some(Self { params, escape, command, check_command, command_timeout, mode, user, group, ..plain })
        };
        block.fields(read).flatten()
    }
}

/// A command may have colons of its own, so what follows one is parameters only if it is an object or names a file.
fn command_and_params(text: &str) -> Result<(&str, Params), String> {
    if let Some(colon) = text.find(":{").filter(|_| text.ends_with('}')) {
        return Ok((&text[..colon], params_in("PARAMS", &text[colon + 1..])?));
    }
    let is_file = |last: &str| !last.contains(' ') && without_suffix(last, &PARAMS_SUFFIXES).is_some();
    match text.rsplit_once(':') {
        Some((command, last)) if is_file(last) => Ok((command, params_in_file(last)?)),
        Some((command, "")) => Ok((command, Params::new())),
        _ => Ok((text, Params::new())),
    }
}

fn params_in_file(path: &str) -> Result<Params, String> {
    let bytes = crate::input::read_file(path).map_err(|error| format!("cannot read the parameters {path}: {error}"))?;
    params_in(path, &to_text(path, &bytes).map_err(|fault| fault.to_string())?)
}

fn params_in(source: &str, text: &str) -> Result<Params, String> {
    let documents = parse_json(source, text.as_bytes()).map(|json| vec![json]).or_else(|_| parse_yaml(source, text));
    match &documents.map_err(|fault| fault.to_string())?[..] {
        [] => Ok(Params::new()),
        [only] => decode(only).map(|decoded| decoded.value).map_err(|faults| faults.to_string()),
        _ => Err(format!("{source} has several documents")),
    }
}

fn parse_mode(text: &str) -> Result<u32, String> {
    let mode = u32::from_str_radix(text, 8).ok().filter(|mode| *mode <= 0o777);
    mode.ok_or_else(|| format!("{text:?} is not a mode such as \"0640\""))
}

fn without_suffix<'a>(name: &'a str, suffixes: &[&str]) -> Option<&'a str> {
    let (stem, suffix) = name.split_at(name.rfind('.')?);
    suffixes.iter().any(|known| known.eq_ignore_ascii_case(suffix)).then_some(stem)
}

fn whole(path: &str) -> PathBuf {
    fs::canonicalize(path).or_else(|_| absolute(path)).unwrap_or_else(|_| path.into())
}
