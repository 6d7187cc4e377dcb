//! Probes that run a program in a container.

mod engine;
mod stream;

use std::time::Duration;

use http::Method;
use http_body_util::BodyExt;
use legation_hcl::format_duration;
use legation_proto::Health;
use serde_json::{Value, json};
use tokio::time;

use super::script;
use crate::definition::CommandLine;
use crate::health::Verdict;
use engine::{Engine, Failure};
use stream::Output;

/// The engine may learn the exit code a moment after the output ends.
const EXIT_POLL: Duration = Duration::from_millis(50);

/// What one check remembers between its probes.
///
/// The engine cannot kill what it has started, so no run starts before the last has ended, or they would pile up.
#[derive(Default)]
pub(super) struct Runs {
    unfinished: Option<String>,
}

impl Runs {
    pub(super) async fn probe(
        &mut self,
        container: &str,
        command: &CommandLine,
        timeout: Duration,
        output_bytes: usize,
    ) -> Verdict {
        let mut output = Output::new(output_bytes);
        let words = match time::timeout(timeout, self.run(container, command, &mut output)).await {
            Ok(Ok(Some(code))) => return Verdict::new(script::health(code), output.into_text()),
            Ok(Ok(None)) => "the last run has still not ended".to_owned(),
            Ok(Err(failure)) => failure.to_string(),
            Err(_) => format!("no end within {}\n{}", format_duration(timeout), output.into_text()),
        };
        Verdict::new(Health::Critical, format!("Docker exec in {container}: {words}"))
    }

    /// Gives the exit code, unless an earlier run is in the way.
    async fn run(
        &mut self,
        container: &str,
        command: &CommandLine,
        output: &mut Output,
    ) -> Result<Option<i64>, Failure> {
        let engine = Engine::from_environment()?;
        if let Some(id) = &self.unfinished {
            match inspect(&engine, id).await {
                Ok(state) if state["Running"] == true => return Ok(None),
                // The engine forgets the runs of a container that has stopped.
                Ok(_) | Err(Failure::Refused(_)) => self.unfinished = None,
                Err(failure) => return Err(failure),
            }
        }
        let words = Vec::from_iter([&command.program].into_iter().chain(&command.arguments));
        let exec = json!({"AttachStdout": true, "AttachStderr": true, "Cmd": words});
        let created = engine.send(Method::POST, &format!("/containers/{container}/exec"), Some(exec)).await?;
        let id = created.json().await?["Id"].as_str().ok_or(Failure::Malformed)?.to_owned();

        self.unfinished = Some(id.clone());
        let start = json!({"Detach": false, "Tty": false});
        let mut started = engine.send(Method::POST, &format!("/exec/{id}/start"), Some(start)).await?;
        while let Some(frame) = started.body.frame().await {
            frame?.data_ref().into_iter().for_each(|data| output.push(data));
        }
        loop {
            let state = inspect(&engine, &id).await?;
            if state["Running"] == false {
                self.unfinished = None;
                return state["ExitCode"].as_i64().ok_or(Failure::Malformed).map(Some);
            }
            time::sleep(EXIT_POLL).await;
        }
    }
}

async fn inspect(engine: &Engine, id: &str) -> Result<Value, Failure> {
    engine.send(Method::GET, &format!("/exec/{id}/json"), None).await?.json().await
}
