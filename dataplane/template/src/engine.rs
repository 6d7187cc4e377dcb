//! Drives the plan: readings go to the worker, and its outputs to their files.

use std::{
    future::pending,
    io::{self, Write},
    sync::Arc,
    time::{Duration, Instant},
};

use legation_host::{Backoff, Condition};
use tokio::{sync::watch, task::JoinSet, time::sleep_until};
use tracing::{error, info, warn};

use crate::{
    Error,
    children::Progress,
    install::{Installed, Output},
    metrics,
    plan::Plan,
    protocol::{Job, Outcome},
    renderer::Renderer,
    settings::{Config, Mode, Template},
    source::{Reading, Source},
    watch::{Api, Watches},
};

/// For a failure that no change of data may come to mend: a full disk, or a check that needs another file.
const RETRIES: Backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(60));
const PAUSE_AFTER_CRASH: Duration = Duration::from_secs(2);
/// Children are told of a change after this long, even if other files are still on their way.
const LONGEST_ROUND: Duration = Duration::from_secs(2);

pub(crate) struct Engine {
    mode: Mode,
    fuel: u64,
    templates: Vec<Entry>,
    plan: Plan,
    watches: Watches,
    installs: JoinSet<(usize, Result<Installed, String>)>,
    round_began: Option<Instant>,
    progress: watch::Sender<Progress>,
    rendered: Condition,
}

struct Entry {
    template: Arc<Template>,
    remembered: String,
    renderings: u64,
    /// Whether its file has been up to date, in this run.
    is_ready: bool,
    owes_command: bool,
    /// What a dry run will print.
    shown: Vec<u8>,
    /// The last that was logged.
    failure: Option<String>,
    retries: Backoff,
}

impl Engine {
    pub(crate) fn new(config: Config, mode: Mode, api: Arc<dyn Api>, rendered: Condition) -> Self {
        let entry = |template| Entry {
            template: Arc::new(template),
            remembered: "{}".into(),
            renderings: 0,
            is_ready: false,
            owes_command: false,
            shown: Vec::new(),
            failure: None,
            retries: RETRIES,
        };
        Self {
            mode,
            fuel: config.fuel,
            plan: Plan::new(config.templates.iter().map(|it| it.wait), config.flap_penalty, Instant::now()),
            templates: config.templates.into_iter().map(entry).collect(),
            watches: Watches::new(api, config.vault),
            installs: JoinSet::new(),
            round_began: None,
            progress: watch::Sender::default(),
            rendered,
        }
    }

    pub(crate) fn progress(&self) -> watch::Receiver<Progress> {
        self.progress.subscribe()
    }

    /// Waits for the files and commands that are under way.
    pub(crate) async fn finish(&mut self) {
        while self.installs.join_next().await.is_some() {}
    }

    /// Unless it fails, it returns only from a single rendering.
    pub(crate) async fn run(&mut self) -> Result<(), Error> {
        let mut renderer = Renderer::start()?;
        loop {
            for source in self.plan.review(Instant::now()) {
                self.watches.stop(&source);
                renderer.tell(source, None).await;
            }
            self.announce();
            if self.mode != Mode::Live && self.progress.borrow().is_ready {
                return self.print();
            }
            // What has arrived is heard first, but a flood of it must not keep a rendering off.
            let deadline = self.plan.deadline().into_iter().chain(self.round_began.map(|it| it + LONGEST_ROUND)).min();
            let passed = async {
                match deadline {
                    Some(time) if time <= Instant::now() => {}
                    Some(time) => sleep_until(time.into()).await,
                    None => pending().await,
                }
            };
            tokio::select! {
                biased;
                Some(Ok((place, installed))) = self.installs.join_next() => self.installed(place, installed)?,
                readings = self.watches.next() => for (source, reading) in readings {
                    self.hear(&mut renderer, &source, reading).await;
                },
                () = passed => {}
            }
            if let Some(place) = self.plan.due(Instant::now()) {
                self.render(&mut renderer, place).await?;
            }
        }
    }

    async fn hear(&mut self, renderer: &mut Renderer, source: &Source, mut reading: Reading) {
        if *source == Source::Statistics {
            reading = Reading::Found(self.plan.statistics().to_string().into());
        }
        metrics::FAILED_READS.add(matches!(reading, Reading::Failed(_)).into());
        let news = self.plan.heard(source, &reading, Instant::now());
        if let (Reading::Failed(cause), true) = (&reading, news.is_outage) {
            warn!("cannot read {:?}, so its last answer stays: {cause:?}", source.to_string());
        }
        if let (Source::Url(_), Reading::Failed(cause), true) = (source, &reading, news.is_for_worker) {
            warn!("cannot read {:?}, so any default stands in: {cause:?}", source.to_string());
        }
        if news.is_for_worker {
            renderer.tell(source.clone(), Some(reading)).await;
        }
    }

    async fn render(&mut self, renderer: &mut Renderer, place: usize) -> Result<(), Error> {
        let all = self.templates.iter().map(|entry| entry.template.files.clone()).collect();
        let Entry { template, remembered, renderings, .. } = &self.templates[place];
        let (files, escape) = (template.files.clone(), template.escape);
        let params = serde_json::to_string(&template.params).map_err(io::Error::from)?;
        let job = Job { files, all, params, escape, fuel: self.fuel, renderings: *renderings };
        let (report, bytes) = match renderer.render(job, remembered).await {
            Ok(answer) => answer,
            Err(cause) => {
                self.fail(place, format!("{}: {cause}", template.files.source), true)?;
                self.plan.crashed(place, Instant::now() + PAUSE_AFTER_CRASH);
                *renderer = Renderer::start()?;
                for (source, reading) in self.watches.replay() {
                    self.hear(renderer, &source, reading).await;
                }
                return Ok(());
            }
        };
        let (has_secrets, is_complete) =
            (report.used.iter().any(Source::is_secret), matches!(report.outcome, Outcome::Complete { .. }));
        for source in self.plan.rendered(place, report.used, is_complete, Instant::now()) {
            self.watches.start(source);
        }
        let entry = &mut self.templates[place];
        match report.outcome {
            Outcome::Waiting => return Ok(()),
            Outcome::Failed(cause) => return self.fail(place, cause, false),
            Outcome::Complete { remembered } => {
                (entry.remembered, entry.renderings) = (remembered, entry.renderings + 1)
            }
        }
        metrics::RENDERINGS.add(1);
        self.plan.set_busy(place, true);
        if self.mode == Mode::DryRun {
            (entry.shown, entry.is_ready) = (bytes, true);
        } else {
            let output =
                Output { template: entry.template.clone(), bytes, has_secrets, owes_command: entry.owes_command };
            self.installs.spawn(async move { (place, output.install().await) });
        }
        Ok(())
    }

    fn installed(&mut self, place: usize, installed: Result<Installed, String>) -> Result<(), Error> {
        // What is rendered once stays busy.
        self.plan.set_busy(place, self.mode != Mode::Live);
        let Installed { is_changed, command } = match installed {
            Ok(installed) => installed,
            Err(cause) => return self.fail(place, cause, true),
        };
        let entry = &mut self.templates[place];
        (entry.is_ready, entry.owes_command) = (true, command.is_err());
        if is_changed {
            metrics::WRITES.add(1);
            info!("wrote {}", entry.template.files.destination);
            self.round_began.get_or_insert_with(Instant::now);
        }
        if let Err(cause) = command {
            return self.fail(place, cause, true);
        }
        entry.retries = RETRIES;
        if entry.failure.take().is_some() && !is_changed {
            info!("{} is up to date again", entry.template.files.destination);
        }
        Ok(())
    }

    fn fail(&mut self, place: usize, cause: String, is_worth_retrying: bool) -> Result<(), Error> {
        metrics::FAILURES.add(1);
        if self.mode != Mode::Live {
            return Err(Error::Template(cause));
        }
        let entry = &mut self.templates[place];
        if is_worth_retrying {
            self.plan.retry(place, Instant::now() + entry.retries.next_delay());
        }
        if entry.failure.as_ref() != Some(&cause) {
            error!("{cause}");
            entry.failure = Some(cause);
        }
        Ok(())
    }

    /// Tells the children and `/ready` how far the files have come.
    fn announce(&mut self) {
        let unready = self.templates.iter().find(|entry| !entry.is_ready);
        match unready {
            Some(entry) => self.rendered.unmet(format!("{} is not rendered yet", entry.template.files.destination)),
            None => self.rendered.met(),
        }
        // Children that start now have missed nothing.
        let is_starting = !self.progress.borrow().is_ready;
        let is_over = |began: &mut Instant| is_starting || self.plan.is_at_rest() || began.elapsed() >= LONGEST_ROUND;
        let rounds = self.progress.borrow().rounds + u64::from(self.round_began.take_if(is_over).is_some());
        let progress = Progress { is_ready: unready.is_none(), rounds };
        self.progress.send_if_modified(|last| std::mem::replace(last, progress) != progress);
    }

    fn print(&self) -> Result<(), Error> {
        let mut output = io::stdout().lock();
        for entry in self.templates.iter().filter(|_| self.mode == Mode::DryRun) {
            if self.templates.len() > 1 {
                writeln!(output, "==> {} <==", entry.template.files.destination)?;
            }
            output.write_all(&entry.shown)?;
        }
        Ok(output.flush()?)
    }
}
