//! The `validate` command, which both binaries have.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use legation_hcl::Fault;

use super::{CommonFlags, Environment, Purpose, Settings, SettingsError, process_environment};

/// What `validate` takes beside the flags of `run`.
#[derive(Clone, Debug, clap::Args)]
pub struct ValidateFlags {
    /// Config files, and folders of them
    #[arg(value_name = "PATH", required_unless_present_any = ["config_file", "config_dir"])]
    paths: Vec<PathBuf>,
    /// Print nothing unless there is a fault
    #[arg(long)]
    quiet: bool,
}

impl ValidateFlags {
    /// Has `read` take the settings as for a start, and reports on them.
    ///
    /// A start may give a required setting by a flag, so its absence is only a warning. Files that hold nothing but
    /// `fragment_keys` are plainly a part of a configuration, and get none.
    pub fn run(&self, common: &CommonFlags, fragment_keys: &[&str], read: impl FnOnce(&mut Settings)) -> ExitCode {
        // With its output closed, the exit code is all that the command can say.
        match self.check(common, &process_environment, fragment_keys, read) {
            Ok(_) if self.quiet => {}
            Ok(warnings) => {
                let _ = warnings.iter().try_for_each(|warning| writeln!(io::stderr(), "warning: {warning}"));
                let _ = writeln!(io::stdout(), "The configuration is valid.");
            }
            Err(error) => {
                let _ = writeln!(io::stderr(), "error: {error}");
                return SettingsError::EXIT_CODE.into();
            }
        }
        ExitCode::SUCCESS
    }

    fn check(
        &self,
        common: &CommonFlags,
        environment: Environment,
        fragment_keys: &[&str],
        read: impl FnOnce(&mut Settings),
    ) -> Result<Vec<Fault>, SettingsError> {
        let purpose = Purpose::Validate { paths: &self.paths, fragment_keys };
        let configured = common.configure_for(purpose, environment, |settings| {
            read(settings);
            Some(())
        });
        Ok(configured?.warnings)
    }
}
