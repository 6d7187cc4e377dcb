//! Which sources to watch, and which template to render when. It has no clock and does no I/O.

mod endpoint;
#[cfg(test)]
mod tests;

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use self::endpoint::Endpoint;
pub(crate) use self::endpoint::News;
use crate::{
    limits::SOURCES,
    settings::Wait,
    source::{Reading, Source},
};

/// How long a source is watched once no template reads it, so that a branch which comes and goes costs no new secret.
const LINGER: Duration = Duration::from_secs(30);

pub(crate) struct Plan {
    templates: Vec<Schedule>,
    endpoints: HashMap<Source, Endpoint>,
    flap_penalty: Duration,
    /// The soonest that some endpoint's penalty or lingering may end.
    next_review: Option<Instant>,
}

struct Schedule {
    wait: Wait,
    /// What its last rendering read, and what its last complete one did, which a failure must not let go of.
    reads: HashSet<Source>,
    kept: HashSet<Source>,
    /// What its last rendering went without, and has still not arrived.
    awaited: HashSet<Source>,
    /// The first and the last change since then.
    changes: Option<(Instant, Instant)>,
    /// When to render it whatever changes.
    forced: Option<Instant>,
    not_before: Option<Instant>,
    is_busy: bool,
}

impl Plan {
    /// Every template is due at once.
    pub(crate) fn new(waits: impl Iterator<Item = Wait>, flap_penalty: Duration, now: Instant) -> Self {
        let schedule = |wait| Schedule {
            wait,
            reads: HashSet::new(),
            kept: HashSet::new(),
            awaited: HashSet::new(),
            changes: None,
            forced: Some(now),
            not_before: None,
            is_busy: false,
        };
        Self { templates: waits.map(schedule).collect(), endpoints: HashMap::new(), flap_penalty, next_review: None }
    }

    /// The template that has been due for longest.
    pub(crate) fn due(&self, now: Instant) -> Option<usize> {
        let times = self.templates.iter().enumerate().filter_map(|(place, it)| Some((it.due()?, place)));
        times.min().filter(|(time, _)| *time <= now).map(|(_, place)| place)
    }

    /// When to call [`Self::review`] and [`Self::due`] again, if nothing happens sooner.
    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.templates.iter().filter_map(Schedule::due).chain(self.next_review).min()
    }

    /// Whether every change so far has reached its files.
    pub(crate) fn is_at_rest(&self) -> bool {
        self.templates.iter().all(|it| !it.is_busy && it.changes.is_none() && it.awaited.is_empty())
    }

    /// Notes what a rendering read, and gives the sources that have to be watched from now on.
    pub(crate) fn rendered(&mut self, place: usize, used: Vec<Source>, is_complete: bool, now: Instant) -> Vec<Source> {
        let new = Vec::from_iter(used.iter().filter(|source| !self.endpoints.contains_key(source)).cloned());
        self.endpoints.extend(new.iter().map(|source| (source.clone(), Endpoint::default())));
        let template = &mut self.templates[place];
        template.awaited = used.iter().filter(|source| !self.endpoints[source].is_delivered).cloned().collect();
        (template.changes, template.forced) = (None, None);

        let is_same = template.reads.len() == used.len() && used.iter().all(|source| template.reads.contains(source));
        if !is_same || (is_complete && template.kept != template.reads) {
            template.reads = used.into_iter().collect();
            if is_complete {
                template.kept.clone_from(&template.reads);
            }
            self.next_review = Some(now);
        }
        new
    }

    /// A template is not rendered while its last output is being put in place.
    pub(crate) fn set_busy(&mut self, place: usize, is_busy: bool) {
        self.templates[place].is_busy = is_busy;
    }

    /// Renders a template again at this time, unless a change does so sooner.
    pub(crate) fn retry(&mut self, place: usize, at: Instant) {
        self.templates[place].forced = Some(at);
    }

    /// The worker has ended over this template, with all the data that it held. The others get a pause to render in.
    pub(crate) fn crashed(&mut self, place: usize, not_before: Instant) {
        (self.templates[place].changes, self.templates[place].not_before) = (None, Some(not_before));
        self.endpoints.values_mut().for_each(|endpoint| endpoint.is_delivered = false);
    }

    /// Takes a reading, and says what is new in it.
    pub(crate) fn heard(&mut self, source: &Source, reading: &Reading, now: Instant) -> News {
        let Some(endpoint) = self.endpoints.get_mut(source) else { return News::default() };
        let news = endpoint.hear(reading, self.flap_penalty, now);
        self.next_review = self.next_review.into_iter().chain(endpoint.held_until).min();
        for template in self.templates.iter_mut().filter(|_| news.is_for_worker) {
            if template.awaited.remove(source) {
                template.forced = template.awaited.is_empty().then_some(now).or(template.forced);
            } else if news.is_change && template.reads.contains(source) {
                template.note_change(now);
            }
        }
        news
    }

    /// Ends the penalties that have been served, and gives the sources to stop watching.
    pub(crate) fn review(&mut self, now: Instant) -> Vec<Source> {
        if self.next_review.is_none_or(|time| time > now) {
            return Vec::new();
        }
        let (templates, mut next) = (&mut self.templates, None);
        let linger = if self.endpoints.len() > SOURCES { Duration::ZERO } else { LINGER };
        let dropped = self.endpoints.extract_if(|source, endpoint| {
            if endpoint.held_until.take_if(|time| *time <= now).is_some() {
                templates.iter_mut().filter(|it| it.reads.contains(source)).for_each(|it| it.note_change(now));
            }
            let is_used = templates.iter().any(|it| it.reads.contains(source) || it.kept.contains(source));
            endpoint.unused_since = (!is_used).then(|| endpoint.unused_since.unwrap_or(now));
            let end = endpoint.unused_since.map(|since| since + linger);
            next = [next, endpoint.held_until, end.filter(|end| *end > now)].into_iter().flatten().min();
            end.is_some_and(|end| end <= now)
        });
        let dropped = dropped.map(|(source, _)| source).collect();
        self.next_review = next;
        dropped
    }

    /// What `endpoints()` gives, by name.
    pub(crate) fn statistics(&self) -> serde_json::Value {
        let others = self.endpoints.iter().filter(|(source, _)| **source != Source::Statistics);
        let mut named = Vec::from_iter(others.map(|(source, endpoint)| (source.to_string(), endpoint)));
        named.sort_by(|(one, _), (other, _)| one.cmp(other));
        named.into_iter().map(|(name, endpoint)| endpoint.show(name)).collect()
    }
}

impl Schedule {
    fn due(&self) -> Option<Instant> {
        let settled = self.changes.map(|(first, last)| (last + self.wait.min).min(first + self.wait.max));
        let due = settled.into_iter().chain(self.forced).min().filter(|_| !self.is_busy)?;
        Some(self.not_before.map_or(due, |time| time.max(due)))
    }

    fn note_change(&mut self, now: Instant) {
        self.changes = Some((self.changes.map_or(now, |(first, _)| first), now));
    }
}
