//! Merges flags, environment variables and config files, and lists all their faults together.
//!
//! Flags are declared as plain text (`Option<String>`, `Vec<String>` or `bool`), so that clap does not stop at the
//! first bad value. Each is then read in one line:
//!
//! ```text
//! let configured = flags.common.configure(|settings| {
//!     let node = settings.one("node", &flags.node, "node_name").parse().unwrap_or_else(hostname);
//!     let join = settings.many("join", &flags.join, "retry_join").parse_all();
//!     let key = settings.one("key-file", &flags.key_file, "key_file").required().secret(Key::parse);
//!     Some(Config { node, join, key: key? })
//! })?;
//! let config = configured.start_logging();
//! ```

mod setting;
#[cfg(test)]
mod tests;
mod validate;
mod written;

use std::{env, path::PathBuf};

use legation_hcl::{Fault, Faults, Fields, Input, Key, decode_all_with, load_readable};

use crate::{LogLevel, init_logging, logging::set_log_level};
use setting::{Absence, Given};
pub use setting::{Setting, read_secret};
pub use validate::ValidateFlags;
pub use written::Written;

/// Looks up an environment variable.
type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The flags that every long-running command takes.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Configuration and logs")]
pub struct CommonFlags {
    /// An HCL or JSON file of settings; may be repeated
    #[arg(long, value_name = "FILE")]
    config_file: Vec<String>,
    /// A folder whose .hcl and .json files are read in name order, after every --config-file; may be repeated
    #[arg(long, value_name = "DIR")]
    config_dir: Vec<String>,
    /// trace, debug, info, warn or error [default: info]
    #[arg(long, value_name = "LEVEL")]
    log_level: Option<String>,
    /// Log one JSON object to a line
    #[arg(long)]
    log_json: bool,
}

/// Everything that is wrong with the settings. A process prints it, and exits with [`SettingsError::EXIT_CODE`].
#[derive(Debug, thiserror::Error)]
#[error("the settings are not valid:\n  {}", .0.to_string().replace('\n', "\n  "))]
pub struct SettingsError(pub Faults);

impl SettingsError {
    /// The same code as clap gives a command line that it cannot read.
    pub const EXIT_CODE: u8 = 2;
}

/// Settings that have no fault.
#[derive(Debug)]
pub struct Configured<T> {
    /// The command's own settings.
    pub value: T,
    /// What the user should be told about them.
    pub warnings: Vec<Fault>,
    /// What the files said, for a reload to compare with.
    pub written: Written,
    log_level: LogLevel,
    log_json: bool,
}

#[derive(Clone, Copy)]
enum Purpose<'a> {
    Start,
    Validate { paths: &'a [PathBuf], fragment_keys: &'a [&'a str] },
}

impl<T> Configured<T> {
    /// Starts logging as the settings ask, and logs the warnings.
    pub fn start_logging(self) -> T {
        init_logging(self.log_level, self.log_json);
        self.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        self.value
    }

    /// Ends a reload, once the caller has applied the keys in `reloaded`: sets the log level, and logs the warnings.
    ///
    /// Returns a warning for each other key that has changed since the process `started`.
    pub fn finish_reload(&self, started: &Written, reloaded: &[&str]) -> Vec<String> {
        set_log_level(self.log_level);
        let changed = self.written.changed_since(started, &[reloaded, &["log_level"]].concat());
        let pending = Vec::from_iter(changed.iter().map(|key| format!("{key} has changed, which takes a restart")));
        self.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        pending.iter().for_each(|warning| tracing::warn!("{warning}"));
        tracing::info!("reloaded the configuration");
        pending
    }
}

impl CommonFlags {
    /// Loads the config files, and has `read` take a command's settings.
    ///
    /// `read` asks for every setting before it returns, since a key that it does not ask for is unknown. It returns
    /// `None` only after a fault.
    pub fn configure<T>(&self, read: impl FnOnce(&mut Settings) -> Option<T>) -> Result<Configured<T>, SettingsError> {
        self.configure_in(&process_environment, read)
    }

    /// Like [`Self::configure`], with other environment variables than the process's own.
    pub fn configure_in<T>(
        &self,
        environment: Environment,
        read: impl FnOnce(&mut Settings) -> Option<T>,
    ) -> Result<Configured<T>, SettingsError> {
        self.configure_for(Purpose::Start, environment, read)
    }

    fn configure_for<T>(
        &self,
        purpose: Purpose,
        environment: Environment,
        read: impl FnOnce(&mut Settings) -> Option<T>,
    ) -> Result<Configured<T>, SettingsError> {
        let paths = |flag, given| -> Vec<PathBuf> {
            flag_or_variable(flag, given, true, environment).1.into_iter().map(PathBuf::from).collect()
        };
        let (mut files, mut folders) = (paths("config-file", &self.config_file), paths("config-dir", &self.config_dir));
        if let Purpose::Validate { paths, .. } = purpose {
            paths.iter().for_each(|path| if path.is_dir() { &mut folders } else { &mut files }.push(path.clone()));
        }
        let (files, mut faults) = load_readable(&files, &folders);
        let all_files_read = faults.is_empty();
        let absence = match purpose {
            // A file that cannot be read may hold anything.
            _ if !all_files_read => Absence::Unremarkable,
            Purpose::Start => Absence::Fault,
            Purpose::Validate { fragment_keys, .. } if Written::of(&files, &[]).is_within(fragment_keys) => {
                Absence::Unremarkable
            }
            Purpose::Validate { .. } => Absence::Warning,
        };
        let decoded = decode_all_with(&files, |input| {
            input.fields(|files| {
                let mut settings = Settings { files, environment, absence };
                let log_level = settings.one("log-level", &self.log_level, "log_level").parse().unwrap_or_default();
                let log_json = settings.switch("log-json", self.log_json, "log_json").is_on();
                (read(&mut settings), log_level, log_json)
            })
        });
        match decoded {
            Ok(decoded) => match decoded.value {
                (Some(value), log_level, log_json) if all_files_read => {
                    let written = Written::of(&files, &decoded.warnings);
                    return Ok(Configured { value, warnings: decoded.warnings, written, log_level, log_json });
                }
                _ => {}
            },
            Err(more) => faults.append(more),
        }
        Err(SettingsError(faults))
    }
}

/// The sources of a command's settings.
///
/// A setting comes from its flag, or else from the variable named after the flag (`LEGATION_DATA_DIR` for `data-dir`),
/// or else from its key in the last file that has it.
pub struct Settings<'s, 'a> {
    files: &'s mut Fields<'a>,
    environment: Environment<'s>,
    absence: Absence,
}

impl<'a> Settings<'_, 'a> {
    /// A setting with one value.
    pub fn one(&mut self, flag: &'static str, given: &Option<String>, key: impl Key) -> Setting<'a> {
        self.find(flag, given.as_slice(), false, key)
    }

    /// A list: a repeated flag, a variable with commas, or the lists of all the files joined.
    pub fn many(&mut self, flag: &'static str, given: &[String], key: impl Key) -> Setting<'a> {
        self.find(flag, given, true, key)
    }

    /// A flag that takes no value, to be read with [`Setting::is_on`].
    pub fn switch(&mut self, flag: &'static str, given: bool, key: impl Key) -> Setting<'a> {
        self.one(flag, &given.then(|| true.to_string()), key)
    }

    /// A setting with one value, whose form in files is its own: the caller reads that from [`Self::files`].
    pub fn flag(&self, flag: &'static str, given: &Option<String>) -> Setting<'a> {
        self.outside_files(flag, given.as_slice(), false)
    }

    /// The same, for a list.
    pub fn repeated_flag(&self, flag: &'static str, given: &[String]) -> Setting<'a> {
        self.outside_files(flag, given, true)
    }

    /// A setting with one value, whose key is inside a block: the caller finds that in [`Self::files`].
    pub fn nested(&self, flag: &'static str, given: &Option<String>, in_files: Option<Input<'a>>) -> Setting<'a> {
        self.flag(flag, given).backed_by(in_files, false)
    }

    /// An environment variable that a setting names.
    pub fn variable(&self, name: &str) -> Option<String> {
        (self.environment)(name)
    }

    /// The keys of the config files, for what has no flag.
    pub fn files(&mut self) -> &mut Fields<'a> {
        self.files
    }

    fn find(&mut self, flag: &'static str, given: &[String], is_list: bool, key: impl Key) -> Setting<'a> {
        let mut setting = self.outside_files(flag, given, is_list);
        setting.key = key.names().first().copied();
        setting.backed_by(self.files.get(key), is_list)
    }

    fn outside_files(&self, flag: &'static str, given: &[String], is_list: bool) -> Setting<'a> {
        let (source, texts) = flag_or_variable(flag, given, is_list, self.environment);
        let root = self.files.object();
        Setting {
            flag: root.outside(&format!("--{flag}")),
            variable: variable_of(flag),
            key: None,
            chosen: texts.into_iter().map(|text| Given { text, place: root.outside(&source) }).collect(),
            overridden: Vec::new(),
            absence: self.absence,
        }
    }
}

fn process_environment(name: &str) -> Option<String> {
    env::var_os(name).map(|text| text.to_string_lossy().into_owned())
}

fn variable_of(flag: &str) -> String {
    format!("LEGATION_{}", flag.to_ascii_uppercase().replace('-', "_"))
}

/// The name of the flag or its variable, with the values that it has. An empty variable is an unset one.
fn flag_or_variable(flag: &str, given: &[String], is_list: bool, environment: Environment) -> (String, Vec<String>) {
    if !given.is_empty() {
        return (format!("--{flag}"), given.to_vec());
    }
    let variable = variable_of(flag);
    let text = environment(&variable).unwrap_or_default();
    let values = text.split(|c| is_list && c == ',').map(str::trim).filter(|value| !value.is_empty());
    (variable, values.map(str::to_owned).collect())
}
