//! The children that are started once every template is ready.

use std::time::Duration;

use legation_hcl::{Fields, Input};
use legation_host::Settings;
use rustix::process::Signal;

use super::parse_time;

const SIGNALS: [(&str, Signal); 9] = [
    ("HUP", Signal::HUP),
    ("INT", Signal::INT),
    ("QUIT", Signal::QUIT),
    ("KILL", Signal::KILL),
    ("USR1", Signal::USR1),
    ("USR2", Signal::USR2),
    ("ALRM", Signal::ALARM),
    ("TERM", Signal::TERM),
    ("WINCH", Signal::WINCH),
];

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Exec {
    pub(crate) command: String,
    pub(crate) reload_signal: Option<Signal>,
    pub(crate) stop_signal: Signal,
    pub(crate) reload_interval: Duration,
    pub(crate) stop_timeout: Duration,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Children. An --exec-* flag is given once for all of them, or once for each --exec")]
pub(super) struct ExecFlags {
    /// A command to start once every template is ready, whose end ends this process too. May be repeated
    #[arg(long, value_name = "COMMAND")]
    exec: Vec<String>,
    /// What to send it when files have changed, or none [default: HUP]
    #[arg(long, value_name = "SIGNAL")]
    exec_reload_signal: Vec<String>,
    /// The least time between two of those [default: 1s]
    #[arg(long, value_name = "DURATION")]
    exec_reload_interval: Vec<String>,
    /// What to send it to make it stop [default: TERM]
    #[arg(long, value_name = "SIGNAL")]
    exec_stop_signal: Vec<String>,
    /// How long it then has before it is killed [default: 30s]
    #[arg(long, value_name = "DURATION")]
    exec_stop_timeout: Vec<String>,
}

type Apply = fn(&mut Exec, &str) -> Result<(), String>;

/// Each option's flag, and its key in a block.
const OPTIONS: [(&str, &str, Apply); 4] = [
    ("exec-reload-signal", "reload_signal", |exec, text| {
        exec.reload_signal = if text.eq_ignore_ascii_case("none") { None } else { Some(parse_signal(text)?) };
        Ok(())
    }),
    ("exec-reload-interval", "reload_interval", |exec, text| parse_time(text).map(|it| exec.reload_interval = it)),
    ("exec-stop-signal", "stop_signal", |exec, text| parse_signal(text).map(|it| exec.stop_signal = it)),
    ("exec-stop-timeout", "stop_timeout", |exec, text| parse_time(text).map(|it| exec.stop_timeout = it)),
];

impl ExecFlags {
    pub(super) fn read(&self, settings: &mut Settings) -> Vec<Exec> {
        let mut children = settings.repeated_flag("exec", &self.exec).parse_all_with(Exec::new);
        let given =
            [&self.exec_reload_signal, &self.exec_reload_interval, &self.exec_stop_signal, &self.exec_stop_timeout];
        for ((flag, _, apply), given) in OPTIONS.into_iter().zip(given) {
            let setting = settings.repeated_flag(flag, given);
            let texts: Vec<String> = setting.parse_all();
            if children.is_empty() {
                setting.refuse("it is for --exec, which is not given: an `exec` block has its own keys");
            } else if texts.len() > 1 && texts.len() != children.len() {
                setting.refuse("give it once, or once for each --exec");
            }
            for (child, text) in children.iter_mut().zip(texts.iter().cycle()) {
                setting.place().accept(apply(child, text));
            }
        }
        [settings.files().list_with("exec", |block| block.fields(Exec::of_block)?), children].concat()
    }
}

impl Exec {
    fn new(command: &str) -> Result<Self, &'static str> {
        if command.trim().is_empty() {
            return Err("the command is empty");
        }
        Ok(Self {
            command: command.trim().into(),
            reload_signal: Some(Signal::HUP),
            stop_signal: Signal::TERM,
            reload_interval: Duration::from_secs(1),
            stop_timeout: Duration::from_secs(30),
        })
    }

    fn of_block(fields: &mut Fields) -> Option<Self> {
        let mut exec = fields.required_with("command", |input| input.accept(Self::new(input.text()?)));
        for (_, key, apply) in OPTIONS {
            fields.with(key, |input: &Input| input.accept(apply(exec.as_mut()?, &input.literal()?)));
        }
        exec
    }
}

fn parse_signal(text: &str) -> Result<Signal, String> {
    let name = text.to_ascii_uppercase();
    let found = SIGNALS.into_iter().find(|(known, _)| *known == name.strip_prefix("SIG").unwrap_or(&name));
    let all = || SIGNALS.map(|(name, _)| name).join(", ");
    found.map(|(_, signal)| signal).ok_or_else(|| format!("{text:?} is not one of the signals {}", all()))
}
