//! `injector inject`: sidecars for the workloads of a file. Any document that is not changed is printed as it came.

#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read, Write},
    path::PathBuf,
};

use serde::Deserialize;
use serde_json::Value;

use crate::{
    error::{Error, Result},
    inject::{Injector, InjectorFlags, Labels, Namespace, Outcome},
};

/// Where a pod is, in a Pod, a CronJob, a PodTemplate, and every other workload.
const POD_PLACES: [&str; 4] = ["", "/spec/jobTemplate/spec/template", "/template", "/spec/template"];

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// YAML or JSON, of up to 8 MiB; - is standard input
    #[arg(long, short, visible_alias = "filename", value_name = "FILE")]
    file: PathBuf,
    /// Also inject the workloads that have no connect-inject annotation
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    injector: InjectorFlags,
}

/// One document of a file.
struct Document<'a> {
    /// With the `---` that began it.
    text: &'a str,
    first_line: usize,
    value: Value,
}

/// The text to print, and what the user should know of it.
#[derive(Debug)]
struct Injected {
    text: String,
    warnings: Vec<String>,
}

impl Flags {
    pub(crate) fn run(self) -> Result<String> {
        let is_piped = self.file.as_os_str() == "-";
        let source = if is_piped { "standard input".into() } else { self.file.to_string_lossy() };
        let (mut bytes, unreadable) = (Vec::new(), Error::io(format!("cannot read {source}")));
        let input: Box<dyn Read> =
            if is_piped { Box::new(io::stdin()) } else { Box::new(File::open(&self.file).map_err(&unreadable)?) };
        input.take(legation_hcl::MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(&unreadable)?;

        let Injected { text, warnings } = inject(&source, &bytes, &self.injector.build()?, self.all)?;
        for warning in warnings {
            let _ = writeln!(io::stderr(), "warning: {warning}");
        }
        Ok(text)
    }
}

fn inject(source: &str, bytes: &[u8], injector: &Injector, all: bool) -> Result<Injected> {
    let text = legation_hcl::to_text(source, bytes).map_err(|fault| Error::Invalid(fault.to_string()))?;
    let mut documents = documents(source, &text)?;
    let namespaces: BTreeMap<_, _> =
        documents.iter_mut().flat_map(|it| objects(&mut it.value)).filter_map(|it| labels_of_namespace(it)).collect();

    let (mut printed, mut faults, mut warnings, mut has_sidecar) = (String::new(), Vec::new(), Vec::new(), false);
    for document in &mut documents {
        let mut is_changed = false;
        for object in objects(&mut document.value) {
            let words = ["/kind", "/metadata/name", "/metadata/namespace"].map(|at| text_at(object, at).to_owned());
            let [kind, name, namespace] = &words;
            let Some(pod) = pod_of(object) else { continue };
            let at = |words| format!("{source}:{}: {kind} {name:?}: {words}", document.first_line);
            let labels = namespaces.get(if namespace.is_empty() { "default" } else { namespace });
            match injector.inject(pod, Namespace { labels, is_opted_in: all }) {
                Ok(Outcome::Injected { warnings: more }) => {
                    warnings.extend(more.into_iter().map(at));
                    (is_changed, has_sidecar) = (true, true);
                }
                Ok(Outcome::AlreadyInjected) => has_sidecar = true,
                Ok(Outcome::NotAsked) => {}
                Err(more) => faults.extend(more.into_iter().map(at)),
            }
        }
        printed += &if is_changed { document.rewritten()? } else { document.text.into() };
    }
    if !faults.is_empty() {
        return Err(Error::Invalid(format!("nothing was injected:\n  {}", faults.join("\n  "))));
    }
    let advice = r#"annotate a pod template with consul.hashicorp.com/connect-inject: "true", or give --all"#;
    warnings.extend((!has_sidecar).then(|| format!("nothing in {source} asks for a sidecar: {advice}")));
    Ok(Injected { text: printed, warnings })
}

/// A marker at the start of a line ends a document wherever it stands, so the text can be cut before it is parsed.
fn documents<'a>(source: &str, text: &'a str) -> Result<Vec<Document<'a>>> {
    let (mut starts, mut offset) = (vec![(0, 1)], 0);
    for (line, number) in text.split_inclusive('\n').zip(1..) {
        starts.extend((offset > 0 && is_marker(line)).then_some((offset, number)));
        offset += line.len();
    }
    let ends = starts.iter().skip(1).map(|&(offset, _)| offset).chain([text.len()]);
    let document = |(&(start, first_line), end): (&(usize, usize), usize)| {
        let text = &text[start..end];
        // As kubectl reads it, a mode of 0644 is octal.
        let options = serde_saphyr::options! { legacy_octal_numbers: true, with_snippet: false };
        let value = serde_saphyr::from_str_with_options::<Option<Value>>(text, options).map_err(|error| {
            let line = first_line + error.location().map_or(0, |at| at.line().saturating_sub(1) as usize);
            let message = error.to_string();
            let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
            Error::Invalid(format!("{source}:{line}: this is not YAML: {cause}"))
        })?;
        Ok(Document { text, first_line, value: value.unwrap_or_default() })
    };
    starts.iter().zip(ends).map(document).collect()
}

fn is_marker(line: &str) -> bool {
    line.strip_prefix("---").is_some_and(|rest| rest.chars().next().is_none_or(char::is_whitespace))
}

impl Document<'_> {
    /// JSON stays JSON, and the comments above a document stay there.
    fn rewritten(&self) -> Result<String> {
        if self.text.trim_start().starts_with('{') {
            return Ok(format!("{:#}\n", self.value));
        }
        let is_blank =
            |line: &&str| line.trim_start_matches("---").split('#').next().is_some_and(|it| it.trim().is_empty());
        let heading: String = self.text.split_inclusive('\n').take_while(is_blank).collect();
        let heading = if heading.is_empty() && is_marker(self.text) { "---\n".into() } else { heading };
        Ok(heading + &to_yaml(&self.value)?)
    }
}

pub(crate) fn to_yaml(value: &Value) -> Result<String> {
    serde_saphyr::to_string(value).map_err(|error| Error::Invalid(format!("cannot write YAML: {error}")))
}

/// The items of a list, or else the one object.
fn objects(document: &mut Value) -> Vec<&mut Value> {
    if !text_at(document, "/kind").ends_with("List") || !document["items"].is_array() {
        return vec![document];
    }
    document["items"].as_array_mut().into_iter().flatten().flat_map(objects).collect()
}

/// It goes by shape, so that it also finds those of other controllers' workloads.
fn pod_of(object: &mut Value) -> Option<&mut Value> {
    let is_pod = |place: &&str| {
        (!place.is_empty() || object["kind"] == "Pod") && object.pointer(&format!("{place}/spec/containers")).is_some()
    };
    let place = POD_PLACES.into_iter().find(is_pod)?;
    object.pointer_mut(place)
}

fn labels_of_namespace(object: &Value) -> Option<(String, Labels)> {
    let labels = object.pointer("/metadata/labels").filter(|_| object["kind"] == "Namespace")?;
    Some((text_at(object, "/metadata/name").into(), Labels::deserialize(labels).ok()?))
}

fn text_at<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}
