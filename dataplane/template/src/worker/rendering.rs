//! One run of a template: what it reads, and what comes of it.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    mem,
    sync::Arc,
};

use minijinja::{Error, Value, value::Serde};
use parking_lot::Mutex;

use super::{
    document,
    fault::{describe, fault},
    helpers::text_or_bytes,
    pending::Pending,
    scope::Scope,
};
use crate::{
    limits::{NAME_BYTES, OUTPUT_BYTES, OUTSIDE_SOURCES, SOURCES, STATE_BYTES},
    protocol::{Job, Outcome, Report},
    source::{Reading, Source},
};

/// Each source's value, which is undefined if it does not exist, or why there is none.
#[derive(Default)]
pub(super) struct Store(Mutex<HashMap<Source, Result<Value, String>>>);

impl Store {
    pub(super) fn set(&self, source: Source, reading: Reading) {
        let value = match reading {
            Reading::Found(json) if source.is_json() => {
                document::parse(&json).map_err(|error| format!("it is not JSON: {error}"))
            }
            Reading::Found(bytes) => Ok(text_or_bytes(bytes.into())),
            Reading::Absent => Ok(Value::UNDEFINED),
            Reading::Failed(cause) => Err(cause),
        };
        self.0.lock().insert(source, value);
    }

    pub(super) fn forget(&self, source: &Source) {
        self.0.lock().remove(source);
    }
}

pub(super) struct Rendering {
    pub(super) job: Job,
    store: Arc<Store>,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    used: HashSet<Source>,
    used_outside: usize,
    is_waiting: bool,
    /// Whether it has met a limit, which no data that is still to come can mend.
    is_greedy: bool,
    remembered: BTreeMap<String, Value>,
}

impl Rendering {
    /// The output is empty unless the rendering is complete.
    pub(super) fn run(store: &Arc<Store>, job: Job, remembered: &[u8]) -> (Report, String) {
        let remembered = document::parse(remembered).unwrap_or_default();
        let pairs = remembered.as_object().and_then(|object| object.try_iter_pairs()).into_iter().flatten();
        let remembered = pairs.map(|(name, value)| (name.to_string(), value)).collect();
        let progress = Mutex::new(Progress { remembered, ..Progress::default() });
        let rendering = Arc::new(Self { job, store: store.clone(), progress });

        let output = Scope::render_file(&rendering).map_err(|error| describe(&error, &rendering.job.files.source));
        let progress = mem::take(&mut *rendering.progress.lock());
        let (outcome, output) = match output.and_then(|output| rendering.finish(output, &progress)) {
            // An error may be no more than the want of data.
            _ if progress.is_waiting && !progress.is_greedy => (Outcome::Waiting, String::new()),
            Ok(complete) => complete,
            Err(cause) => (Outcome::Failed(cause), String::new()),
        };
        let is_wanted = |source: &Source| !progress.is_greedy || store.0.lock().contains_key(source);
        (Report { used: progress.used.iter().filter(|source| is_wanted(source)).cloned().collect(), outcome }, output)
    }

    fn finish(&self, output: String, progress: &Progress) -> Result<(Outcome, String), String> {
        let source = &self.job.files.source;
        let remembered = serde_json::to_string(&progress.remembered)
            .map_err(|error| format!("{source}: what it remembers cannot be JSON: {error}"))?;
        for (what, bytes, limit) in
            [("the output", output.len(), OUTPUT_BYTES), ("what it remembers", remembered.len(), STATE_BYTES)]
        {
            if bytes > limit {
                return Err(format!("{source}: {what} is over the limit of {} MiB", limit >> 20));
            }
        }
        Ok((Outcome::Complete { remembered }, output))
    }

    /// A source's value, which fails the rendering if it cannot be had.
    pub(super) fn read(&self, source: Source) -> Result<Value, Error> {
        self.try_read(source)?.map_err(fault)
    }

    /// A source's value, or why it cannot be had.
    pub(super) fn try_read(&self, source: Source) -> Result<Result<Value, String>, Error> {
        let (mut progress, held) = (self.progress.lock(), self.store.0.lock().get(&source).cloned());
        // Its name may have been made of what has not arrived.
        if held.is_none() && progress.is_waiting && source.is_deliberate() {
            return Ok(Ok(Pending::value()));
        }
        let value = held.clone().map(|held| held.map_err(|cause| format!("cannot read {source}: {cause}")));
        progress.add(source).inspect_err(|_| progress.is_greedy = true)?;
        progress.is_waiting |= held.is_none();
        Ok(value.unwrap_or_else(|| Ok(Pending::value())))
    }

    pub(super) fn remember(&self, name: &str, value: Value) {
        self.progress.lock().remembered.insert(name.into(), value);
    }

    pub(super) fn recall(&self, name: &str) -> Value {
        self.progress.lock().remembered.get(name).cloned().unwrap_or_default()
    }

    /// The variables that a template in a file starts with.
    pub(super) fn variables(&self) -> Value {
        let Job { files, all, params, renderings, .. } = &self.job;
        let template = [
            ("source", Value::from(&files.source)),
            ("destination", Value::from(&files.destination)),
            ("renderings", Value::from(*renderings)),
        ];
        Value::from_pairs([
            ("params", document::parse(params.as_bytes()).unwrap_or_default()),
            ("template", Value::from_pairs(template)),
            ("templates", Serde(all).into()),
        ])
    }
}

impl Progress {
    fn add(&mut self, source: Source) -> Result<(), Error> {
        if self.used.contains(&source) {
            return Ok(());
        }
        self.used_outside += usize::from(!matches!(source, Source::Api(_)));
        if source.name_bytes() > NAME_BYTES {
            Err(fault(format!("the arguments are over the limit of {} KiB", NAME_BYTES >> 10)))
        } else if self.used.len() == SOURCES {
            Err(fault(format!("it reads more than the limit of {SOURCES} endpoints")))
        } else if self.used_outside > OUTSIDE_SOURCES {
            Err(fault(format!("it reads more than the limit of {OUTSIDE_SOURCES} files, URLs and secrets")))
        } else {
            self.used.insert(source);
            Ok(())
        }
    }
}
