//! What applies to all of a node's checks.

use legation_host::Settings;
use legation_local::{CheckSettings, Definitions, Scripts, limits::OUTPUT_BYTES};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Checks")]
pub(super) struct CheckFlags {
    /// Run the script and Docker checks of the config files
    #[arg(long)]
    enable_local_script_checks: bool,
    /// Run those registered over HTTP too, so that whoever reaches the API can run any program
    #[arg(long)]
    enable_script_checks: bool,
    /// How much of a check's output to keep [default: 4096]
    #[arg(long, value_name = "BYTES", alias = "check_output_max_size")]
    check_output_max_size: Option<String>,
    /// Keep none of it
    #[arg(long)]
    discard_check_output: bool,
    /// The least time between two writes to the catalog of a check's output alone [default: 30s]
    #[arg(long, value_name = "DURATION")]
    check_update_interval: Option<String>,
}

impl CheckFlags {
    pub(super) fn read(&self, settings: &mut Settings, definitions: &Definitions) -> CheckSettings {
        let default = CheckSettings::default();
        let size = settings.one("check-output-max-size", &self.check_output_max_size, "check_output_max_size");
        let output_bytes = size.parse_with(parse_size).unwrap_or(default.output_bytes);
        let discard = settings.switch("discard-check-output", self.discard_check_output, "discard_check_output");
        let interval = settings.one("check-update-interval", &self.check_update_interval, "check_update_interval");
        CheckSettings {
            scripts: self.read_scripts(settings, definitions),
            output_bytes: if discard.is_on() { 0 } else { output_bytes },
            update_interval: interval.parse_with(legation_hcl::parse_duration).unwrap_or(default.update_interval),
        }
    }

    fn read_scripts(&self, settings: &mut Settings, definitions: &Definitions) -> Scripts {
        let all = settings.switch("enable-script-checks", self.enable_script_checks, "enable_script_checks");
        let local = settings.switch(
            "enable-local-script-checks",
            self.enable_local_script_checks,
            "enable_local_script_checks",
        );
        match (all.is_on(), local.is_on()) {
            (true, _) => {
                all.place().warn("WHOEVER REACHES THE HTTP API CAN RUN ANY PROGRAM: prefer enable_local_script_checks");
                Scripts::FromAnywhere
            }
            (false, true) => Scripts::FromFiles,
            (false, false) => {
                for (position, id) in definitions.scripts() {
                    local.report_absence(format!("required, since the check {id:?} at {position} runs a program"));
                }
                Scripts::Off
            }
        }
    }
}

fn parse_size(text: &str) -> Result<usize, String> {
    let bytes = text.parse().ok().filter(|bytes| (1..=OUTPUT_BYTES).contains(bytes));
    bytes.ok_or_else(|| format!("{text:?} is not a number of bytes from 1 to {OUTPUT_BYTES}"))
}
