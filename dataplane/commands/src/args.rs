//! Command lines as Go's programs read them, put into the form that clap reads.

#[cfg(test)]
mod tests;

use std::{
    env,
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    process,
};

use clap::{Arg, Parser, Subcommand};

use crate::Command;

/// Parses this process's arguments, or exits with help or an error.
///
/// A flag may have one dash or two. In a [`Command`], a mistake exits with 1, since 2 has other meanings there.
pub fn parse<P: Parser>() -> P {
    let words: Vec<_> = env::args_os().collect();
    if !words.get(1).and_then(|word| word.to_str()).is_some_and(Command::has_subcommand) {
        return P::parse_from(double_dashes(&P::command(), words));
    }
    try_parse(words).unwrap_or_else(|error| {
        let _ = error.print();
        process::exit(error.use_stderr().into())
    })
}

fn try_parse<P: Parser>(words: Vec<OsString>) -> Result<P, clap::Error> {
    let mut program = P::command().args_override_self(true);
    program.build();
    let words = rewrite(&program, words);
    P::from_arg_matches(&program.try_get_matches_from(words)?)
}

/// For the program's own subcommands. What follows `--` or a hidden subcommand is for another program, and stays.
fn double_dashes(program: &clap::Command, mut words: Vec<OsString>) -> Vec<OsString> {
    if words.get(1).and_then(|word| program.find_subcommand(word)).is_some_and(|command| !command.is_hide_set()) {
        for word in words.iter_mut().take_while(|word| word.as_os_str() != "--").skip(2) {
            if !word.as_bytes().starts_with(b"--") && Flag::of(word).is_some_and(|flag| flag.name.len() > 1) {
                *word = OsString::from_iter([OsStr::new("-"), word.as_os_str()]);
            }
        }
    }
    words
}

/// Gives the subcommands and flags, each flag as one word with two dashes, and then `--` and the operands.
///
/// An operand that allows hyphens, such as a value or a child's command line, is taken as it is once an operand
/// has come before it.
fn rewrite(mut command: &clap::Command, words: Vec<OsString>) -> Vec<OsString> {
    let mut words = words.into_iter().peekable();
    let (mut flags, mut operands) = (Vec::from_iter(words.next()), Vec::new());
    while let Some(word) = words.next() {
        let next_operand = command.get_positionals().nth(operands.len());
        let is_verbatim = !operands.is_empty() && next_operand.is_some_and(Arg::is_allow_hyphen_values_set);
        match Flag::of(&word) {
            _ if word == "--" && (!is_verbatim || words.peek().is_some()) => operands.extend(&mut words),
            Some(flag) if !is_verbatim => flag.rewrite(command, &mut words, &mut flags),
            _ if command.has_subcommands() => {
                command = command.find_subcommand(&word).unwrap_or(command);
                flags.push(word);
            }
            _ => {
                operands.push(word);
                if next_operand.is_some_and(Arg::is_trailing_var_arg_set) {
                    operands.extend(&mut words);
                }
            }
        }
    }
    flags.extend((!operands.is_empty()).then(|| "--".into()));
    flags.into_iter().chain(operands).collect()
}

struct Flag<'a> {
    name: &'a str,
    value: Option<&'a OsStr>,
}

impl<'a> Flag<'a> {
    /// A flag's name starts with a letter, so `-` and `-5` are none.
    fn of(word: &'a OsStr) -> Option<Self> {
        let bytes = word.as_bytes();
        let mut parts = bytes.strip_prefix(b"--").or(bytes.strip_prefix(b"-"))?.splitn(2, |byte| *byte == b'=');
        let name = str::from_utf8(parts.next()?).ok().filter(|name| name.starts_with(char::is_alphabetic))?;
        Some(Self { name, value: parts.next().map(OsStr::from_bytes) })
    }

    fn rewrite(&self, command: &clap::Command, rest: &mut impl Iterator<Item = OsString>, flags: &mut Vec<OsString>) {
        let is_named = |arg: &&Arg| {
            arg.get_long() == Some(self.name) || arg.get_all_aliases().is_some_and(|names| names.contains(&self.name))
        };
        let values = command.get_arguments().find(is_named).and_then(Arg::get_num_args);
        let mut flag = OsString::from(if self.name == "h" { "-h".into() } else { format!("--{}", self.name) });
        let is_switch = values.is_some_and(|values| !values.takes_values());
        let value = match self.value {
            Some(value) if is_switch => match value.to_str().map(boolean) {
                Some(Ok(true)) => None,
                Some(Ok(false)) => return flags.retain(|earlier| *earlier != flag),
                _ => Some(value.to_owned()),
            },
            None if values.is_some_and(|values| values.min_values() > 0) => rest.next(),
            value => value.map(OsStr::to_owned),
        };
        if let Some(value) = value {
            flag.extend(["=".into(), value]);
        }
        flags.push(flag);
    }
}

/// Go's spellings of true and false.
pub(crate) fn boolean(text: &str) -> Result<bool, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "t" | "1" => Ok(true),
        "false" | "f" | "0" => Ok(false),
        _ => Err("expected true or false"),
    }
}

pub(crate) fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("expected KEY=VALUE")
}
