//! A template's errors, as one line that says where.

use std::{error::Error as _, iter::successors};

use minijinja::{Error, ErrorKind};

const MESSAGE_BYTES: usize = 1024;

pub(super) fn fault(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.into())
}

/// The innermost error, and then the places that led to it.
pub(super) fn describe(error: &Error, file: &str) -> String {
    let chain = Vec::from_iter(successors(Some(error), |&outer| outer.source()?.downcast_ref()));
    let innermost = chain.last().unwrap_or(&error);
    let mut message = match (innermost.kind(), innermost.detail()) {
        (ErrorKind::OutOfFuel, _) => "it has run out of fuel: end its loop, or raise --template-fuel".into(),
        (ErrorKind::InvalidOperation, Some(detail)) => detail.into(),
        (kind, Some(detail)) => format!("{kind}: {detail}"),
        (kind, None) => kind.to_string(),
    };
    message.truncate(message.floor_char_boundary(MESSAGE_BYTES));
    let mut places = chain.iter().rev().filter_map(|error| place(error));
    let first = places.next().unwrap_or_else(|| file.into());
    let outermost = places.next_back().map(|place| format!(" (reached from {place})")).unwrap_or_default();
    // What users wrote must not pass for another line of the log.
    format!("{first}: {message}{outermost}").replace(char::is_control, " ")
}

fn place(error: &Error) -> Option<String> {
    let (name, line) = (error.name()?, error.line()?);
    let before = error.range().zip(error.template_source()).and_then(|(range, text)| text.get(..range.start));
    let column = before.map_or(0, |text| text.chars().rev().take_while(|it| *it != '\n').count()) + 1;
    Some(format!("{name}:{line}:{column}"))
}
