//! What a command prints.

use std::{
    fmt::Display,
    io::{self, Write},
    process::ExitCode,
};

use serde::Serialize;
use serde_json::{Value, ser::PrettyFormatter};

use crate::{Error, Result, text};

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    #[value(aliases = ["pretty", "table"])]
    Text,
    Json,
}

/// A command's outcome in both formats. The default prints nothing, and succeeds.
#[derive(Default)]
pub(crate) struct Report {
    text: Vec<u8>,
    json: Option<Value>,
    /// For people, beside a text that is empty.
    if_empty: Option<&'static str>,
    code: u8,
}

impl Report {
    /// A report whose text is printed as it is.
    pub(crate) fn new(text: impl Into<Vec<u8>>, json: Value) -> Self {
        Self { text: text.into(), json: Some(json), ..Self::default() }
    }

    /// A report of one line, which may hold users' text.
    pub(crate) fn line(line: impl Display, json: Value) -> Self {
        Self::new(text::lines([line]), json)
    }

    /// A report that is JSON in either format.
    pub(crate) fn document(document: &impl Serialize, indent: &str) -> Self {
        Self { text: pretty(document, indent).into(), ..Self::default() }
    }

    pub(crate) fn if_empty(self, note: &'static str) -> Self {
        Self { if_empty: Some(note), ..self }
    }

    pub(crate) fn exit_with(self, code: u8) -> Self {
        Self { code, ..self }
    }

    pub(crate) fn print(self, format: Format) -> Result<ExitCode> {
        match (format, self.json, self.if_empty) {
            (Format::Json, Some(json), _) => print(pretty(&json, "    ").as_bytes())?,
            (_, _, Some(remark)) if self.text.is_empty() => note(remark),
            _ => print(&self.text)?,
        }
        Ok(self.code.into())
    }
}

fn pretty(document: &impl Serialize, indent: &str) -> String {
    let mut json = serde_json::Serializer::with_formatter(Vec::new(), PrettyFormatter::with_indent(indent.as_bytes()));
    document.serialize(&mut json).expect("a report's keys are strings");
    text::escape_json(&String::from_utf8_lossy(&json.into_inner())) + "\n"
}

/// Writes to standard output. A reader such as `head` may stop when it has enough.
pub(crate) fn print(bytes: &[u8]) -> Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.map_err(Error::io("cannot write the output")),
    }
}

/// Writes to standard error. If that is closed, the exit code is all that can be said.
pub(crate) fn note(message: impl Display) {
    let _ = io::stderr().write_all((text::escape_block(&message.to_string()) + "\n").as_bytes());
}

pub(crate) fn warn(message: impl Display) {
    note(format_args!("warning: {message}"));
}
