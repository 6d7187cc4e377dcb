//! The state machine, and the commands that drive it.

use std::{fmt, sync::Arc, time::Duration};

use bytes::Bytes;
use legation_proto::{
    Authority, Bearer, CaRoots, Change, Command, Initialize, Outcome, Position, Query, Refusal, RefusalCode, Resource,
    Resources, Row, RowType, SessionRef, Tenancy, command::Kind,
};

use crate::{
    Grant, Member, Touched, UnknownCommand,
    draft::Draft,
    key::{Key, Space},
    ops,
    record::Stored,
    replies::Replies,
    restore::Staging,
    stored::{LockDelay, Renewal},
    tables::Tables,
    version::{take_known, version_needed},
};

/// All that the servers replicate. A clone takes constant time, and is not affected by later commands.
#[derive(Clone)]
pub struct Store {
    pub(crate) tables: Tables,
    pub(crate) replies: Replies,
    pub(crate) staging: Option<Staging>,
    pub(crate) cluster_version: u32,
    pub(crate) epoch: u64,
    pub(crate) index: u64,
    /// What is added to a log index to give a store index.
    pub(crate) offset: u64,
    pub(crate) unix_millis: u64,
}

impl Default for Store {
    fn default() -> Self {
        Self {
            tables: Tables::founded(1),
            replies: Replies::default(),
            staging: None,
            cluster_version: 1,
            epoch: 0,
            // The empty store has index 1, so the first write must get a higher one.
            index: 1,
            offset: 1,
            unix_millis: 0,
        }
    }
}

/// Writing.
impl Store {
    /// Applies the entry at this index of the log, and adds what it changed to `touched`.
    pub fn apply(
        &mut self,
        log_index: u64,
        mut command: Command,
        touched: &mut Touched,
    ) -> Result<Outcome, UnknownCommand> {
        let kind = take_known(&mut command)?;
        self.index = (log_index + self.offset).max(self.index + 1);
        // Not the greatest so far: one command from a clock far ahead would stop time for everyone after it.
        self.unix_millis = command.unix_millis;

        if let Some(earlier) = command.request.and_then(|request| self.replies.recall(request, self.unix_millis)) {
            let index = if earlier.index == 0 { self.index } else { earlier.index };
            return Ok(Outcome { index, ..earlier });
        }
        let mut outcome = self.execute(kind, &command, touched).unwrap_or_else(Outcome::from);
        outcome.index = self.index;
        if let Some(request) = command.request {
            self.replies.remember(request.boot, request.sequence, outcome.clone());
        }
        Ok(outcome)
    }

    /// Notes that the log has reached this index, through entries that hold no command.
    pub fn advance(&mut self, log_index: u64) {
        self.index = self.index.max(log_index + self.offset);
    }

    fn execute(&mut self, kind: Kind, command: &Command, touched: &mut Touched) -> Result<Outcome, Refusal> {
        self.require_version("the request", command.version.max(version_needed(&kind)))?;
        match kind {
            Kind::Change(change) => return Ok(self.change(change, command.bearer.as_ref(), touched)),
            Kind::Initialize(initialize) => self.initialize(initialize, touched)?,
            Kind::FailMembers(list) => self.edit_each(&list.members, Draft::fail_member, touched),
            Kind::ReapMembers(list) => self.edit_each(&list.members, Draft::reap_member, touched),
            Kind::ExpireSessions(list) => self.edit_each(&list.sessions, Draft::expire_session, touched),
            Kind::Prune(prune) => self.prune(prune.through_index, touched),
            Kind::RaiseVersion(version) => self.cluster_version = self.cluster_version.max(version),
            Kind::RestoreChunk(chunk) => self.stage(chunk)?,
            Kind::RestoreCommit(commit) => self.restore(commit, touched)?,
            Kind::SetCa(set) => self.set_ca(*set, touched)?,
            Kind::Replicate(replicate) => self.edit_each(&[replicate], Draft::replicate, touched),
            Kind::Import(import) => self.edit_each(&[*import], Draft::import, touched),
            Kind::Recovered(epoch) => self.recover(epoch, touched),
        }
        Ok(Outcome::default())
    }

    /// Refuses what needs a higher version than every server is known to support.
    pub fn require_version(&self, what: &str, needed: u32) -> Result<(), Refusal> {
        let current = self.cluster_version;
        if needed <= current {
            return Ok(());
        }
        let message = format!("{what} needs cluster version {needed}, and this is {current}: upgrade every server");
        Err(Refusal::new(RefusalCode::Unsupported, message))
    }

    /// Takes the tables, which the caller must put back.
    pub(crate) fn draft(&mut self) -> Draft {
        Draft::new(std::mem::take(&mut self.tables), self.index, self.unix_millis)
    }

    fn change(&mut self, change: Change, bearer: Option<&Bearer>, touched: &mut Touched) -> Outcome {
        let (grant, servers) = (bearer.map(|bearer| self.grant(bearer)), Grant::SERVERS);
        let mut draft = self.draft();
        let outcome = ops::run(&mut draft, change, grant.as_deref().unwrap_or(&servers));
        self.tables = if outcome.refusals.is_empty() { draft.commit(touched) } else { draft.undo() };
        outcome
    }

    fn edit_each<T>(&mut self, items: &[T], edit: fn(&mut Draft, &T), touched: &mut Touched) {
        let mut draft = self.draft();
        items.iter().for_each(|item| edit(&mut draft, item));
        self.tables = draft.commit(touched);
    }

    fn initialize(&mut self, initialize: Initialize, touched: &mut Touched) -> Result<(), Refusal> {
        if self.is_initialized() {
            return Ok(());
        }
        let Initialize { epoch, roots, root_key, default_leaf_seconds, delegation_pem } = initialize;
        let mut roots = roots.ok_or_else(|| Refusal::invalid("a cluster cannot be founded without CA roots"))?;
        for root in &mut roots.roots {
            (root.create_index, root.modify_index) = (self.index, self.index);
        }
        let mut draft = self.draft();
        draft.insert(Authority {
            roots: Some(roots),
            key: root_key,
            default_leaf_seconds,
            delegation_pem,
            create_index: self.index,
            modify_index: self.index,
            ..Authority::default()
        });
        self.tables = draft.commit(touched);
        self.epoch = epoch;
        touched.everything = true;
        Ok(())
    }

    fn prune(&mut self, through_index: u64, touched: &mut Touched) {
        let lapsed: Vec<_> = self.lapsed_delays().map(|delay| delay.key()).collect();
        self.edit_each(&lapsed, Draft::remove, touched);
        touched.everything |= self.tables.prune_tombstones(through_index);
        self.replies.prune(self.unix_millis);
        self.staging.take_if(|staging| staging.is_abandoned(self.unix_millis));
    }

    fn lapsed_delays(&self) -> impl Iterator<Item = &Arc<LockDelay>> {
        self.tables.under::<LockDelay>(Key::space(Space::LockDelay)).filter(|delay| delay.has_lapsed(self.unix_millis))
    }
}

/// Reading. Queries must be canonical.
impl Store {
    /// A query's rows with their keys, whose byte order is the order of the answer.
    pub fn rows<'a>(&'a self, query: &Query) -> impl Iterator<Item = (Bytes, Row)> + Send + use<'a> {
        self.tables.rows(query)
    }

    /// The values of those rows that are of one type.
    pub fn values<'a, T: RowType + Clone>(&'a self, query: &Query) -> impl Iterator<Item = T> + use<'a, T> {
        self.rows(query).filter_map(|(_, row)| T::in_row(&row).cloned())
    }

    /// A query's rows from the first whose key is above this one.
    pub fn rows_after<'a>(&'a self, query: &Query, key: &[u8]) -> impl Iterator<Item = (Bytes, Row)> + Send + use<'a> {
        self.tables.rows_after(query, key.into())
    }

    /// The row with this key, if it is in the query's answer.
    pub fn row(&self, query: &Query, key: &[u8]) -> Option<Row> {
        self.tables.row(query, key.into())
    }

    /// The index of a query's answer.
    pub fn index_of(&self, query: &Query) -> u64 {
        self.tables.index_of(query)
    }

    /// What would come of a change at this time. That is all the answer that one which only reads needs.
    pub fn rehearse(&self, change: Change, grant: &Grant, unix_millis: u64) -> Outcome {
        let mut draft = Draft::new(self.tables.clone(), self.index + 1, unix_millis);
        Outcome { index: self.index, ..ops::run(&mut draft, change, grant) }
    }

    /// The resources that have expired by this time.
    pub fn expired(&self, unix_millis: u64) -> impl Iterator<Item = &Resource> {
        self.tables.expired(unix_millis).map(|resource| &**resource)
    }

    /// The epoch, and the index of the last entry.
    pub fn position(&self) -> Position {
        Position { epoch: self.epoch, index: self.index }
    }

    /// Whether the cluster has been founded.
    pub fn is_initialized(&self) -> bool {
        self.ca().is_some()
    }

    /// The time that the last command carried.
    pub fn unix_millis(&self) -> u64 {
        self.unix_millis
    }

    /// The version that every server is known to support.
    pub fn cluster_version(&self) -> u32 {
        self.cluster_version
    }

    /// The mesh's roots, and the key that signs leaves.
    pub fn ca(&self) -> Option<(&CaRoots, &Bytes)> {
        let authority = self.authority()?;
        Some((authority.roots.as_ref()?, &authority.key))
    }

    /// Every member, alive or failed, by name.
    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.tables.under::<Member>(Key::space(Space::Member)).map(|member| &**member)
    }

    /// The member of the default tenancy with this name, in any letter case.
    pub fn member(&self, name: &str) -> Option<Member> {
        self.tables.get::<Member>(&Key::of_node(Space::Member, &None, name)).map(|member| Member::clone(member))
    }

    /// Each session that has a time to live, with that time as the client gave it.
    pub fn session_timers(&self) -> impl Iterator<Item = (SessionRef, Duration)> {
        self.tables.under::<Renewal>(Key::space(Space::Renewal)).map(|renewal| {
            let Renewal { tenancy, session, ttl_nanos, index } = Renewal::clone(renewal);
            (SessionRef { tenancy, id: session, renewed_index: index }, Duration::from_nanos(ttl_nanos))
        })
    }

    /// Whether pruning through this index is worth an entry in the log.
    ///
    /// Time stands still in a store that gets no commands, so lock delays and replies that would lapse meanwhile wait
    /// for the next write. A staged restore is too large for that, and always counts.
    pub fn needs_pruning(&self, through_index: u64) -> bool {
        self.staging.is_some()
            || self.tables.marks.tombstones_through(through_index).next().is_some()
            || self.lapsed_delays().next().is_some()
            || self.replies.idle(self.unix_millis).next().is_some()
    }
}

impl Resources for Store {
    fn find(&self, type_name: &str, tenancy: &Option<Tenancy>, name: &str) -> Option<&Resource> {
        self.tables.resource(type_name, tenancy, name)
    }

    fn with_term(&self, type_name: &str, tenancy: &Option<Tenancy>, term: &str) -> Vec<&Resource> {
        self.tables.with_term(type_name, tenancy, term)
    }

    fn unix_millis(&self) -> u64 {
        self.unix_millis
    }
}

/// Shows none of the contents, which include secrets.
impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").field("epoch", &self.epoch).field("index", &self.index).finish_non_exhaustive()
    }
}
