//! Finds out where some proxies stand, from the dataplane of each.

use std::{collections::BTreeMap, pin::pin, time::Duration};

use futures_util::StreamExt;
use legation_proto::{
    Access, Bearer, Canvass, CanvassRequest, Finding, Inquiry, Problems, ProxyId, ProxyStanding, ProxyState, Refusal,
    Resource, ResourceId, Resources, Service, Tenancy, acl::unknown_token, limits::RESULT_BYTES, names,
};
use legation_resources::hooks_of;
use legation_store::{Grant, Store};
use prost::Message;
use tokio::time::{Instant, sleep, sleep_until};

use super::{
    affected::Affected,
    aside,
    inquiries::{ANSWER_TIME, ask_everywhere},
    may_see,
};
use crate::{server::Server, stamps::unix_millis};

/// Between two searches for the nodes that were linked to no server.
const SEARCH_PAUSE: Duration = Duration::from_millis(500);

/// The proxies in question. Each is unreachable until its dataplane says otherwise.
#[derive(Default)]
struct Roll {
    /// Each with whether the caller may see it.
    proxies: Vec<(ProxyStanding, bool)>,
    /// By node id, the places in `proxies` that it has yet to answer for.
    silent: BTreeMap<String, Vec<usize>>,
    change_index: u64,
}

pub(crate) async fn canvass(server: &Server, bearer: Bearer, request: CanvassRequest) -> Result<Canvass, Refusal> {
    let _place = server.inquiries.take_place()?;
    let until = Instant::now() + Duration::from_millis(request.patience_millis.into()).min(Inquiry::MAX_PATIENCE);
    let store = server.current_store().await?;
    let mut roll = aside(move || Roll::call(&store, &store.grant(&bearer), &request)).await?;
    while !roll.silent.is_empty() {
        let inquiries = roll.inquiries(until.saturating_duration_since(Instant::now()));
        let end = until.max(Instant::now()) + ANSWER_TIME;
        let mut answers = pin!(ask_everywhere(server, inquiries).take_until(sleep_until(end)));
        while !roll.silent.is_empty()
            && let Some(answer) = answers.next().await
        {
            roll.note(&answer.node_id, answer.findings);
        }
        if roll.silent.is_empty() || Instant::now() + 2 * SEARCH_PAUSE > until {
            break;
        }
        sleep(SEARCH_PAUSE).await;
    }
    Ok(roll.tally())
}

impl Roll {
    fn call(store: &Store, grant: &Grant, request: &CanvassRequest) -> Result<Self, Refusal> {
        grant.require_valid(unix_millis())?;
        let mut roll = Self::default();
        let is_wanted = |wanted: &str, name: &str| wanted.is_empty() || names::same(wanted, name);
        let proxies = store
            .proxies()
            .filter(|proxy| is_wanted(&request.service, proxy.identity()) && is_wanted(&request.node, &proxy.node));
        let Some(entry) = &request.entry else {
            let tenancy = Tenancy::canonical(request.tenancy.as_ref());
            let shown = proxies.filter(|proxy| proxy.tenancy == tenancy && may_see(grant, proxy));
            shown.for_each(|proxy| roll.add(store, proxy, true));
            return Ok(roll);
        };
        let entry = writable(entry, grant)?;
        let stored = store.find(&entry.type_name, &entry.tenancy, &entry.name);
        roll.change_index = stored.map_or(0, |stored| stored.generation);
        let affected = Affected::by(&entry, store);
        // One that the caller may not see is still waited for.
        for proxy in proxies.filter(|proxy| affected.includes(proxy)) {
            roll.add(store, proxy, may_see(grant, proxy));
        }
        Ok(roll)
    }

    fn add(&mut self, store: &Store, proxy: &Service, is_shown: bool) {
        let member = store.member_of(proxy);
        let unreachable = |reason| Finding::new(ProxyState::Unreachable, reason);
        let finding = match member {
            None => unreachable("its node has no dataplane"),
            Some(member) if member.alive => unreachable("its dataplane does not answer"),
            Some(member) => Finding {
                lag_millis: unix_millis().saturating_sub(member.since_unix_millis),
                ..unreachable("its node has failed")
            },
        };
        if let Some(member) = member {
            self.silent.entry(member.id.clone()).or_default().push(self.proxies.len());
        }
        let (tenancy, node, id) = (proxy.tenancy.clone(), proxy.node.clone(), proxy.id.clone());
        let standing = ProxyStanding { tenancy, node, id, service: proxy.identity().into(), finding: Some(finding) };
        self.proxies.push((standing, is_shown));
    }

    fn inquiries(&self, patience: Duration) -> BTreeMap<String, Inquiry> {
        let id = |&place: &usize| {
            let (ProxyStanding { tenancy, id, .. }, _) = &self.proxies[place];
            ProxyId { tenancy: tenancy.clone(), id: id.clone() }
        };
        let (patience_millis, change_index) = (patience.as_millis() as u32, self.change_index);
        let inquiry = |places: &[usize]| Inquiry {
            id: 0,
            proxies: places.iter().map(id).collect(),
            patience_millis,
            change_index,
        };
        self.silent.iter().map(|(node, places)| (node.clone(), inquiry(places))).collect()
    }

    fn note(&mut self, node_id: &str, findings: Vec<Finding>) {
        for (place, finding) in self.silent.remove(node_id).into_iter().flatten().zip(findings) {
            self.proxies[place].0.finding = Some(finding);
        }
    }

    fn tally(mut self) -> Canvass {
        let state = |proxy: &ProxyStanding| proxy.finding.as_ref().map(Finding::state);
        let count = |wanted| self.proxies.iter().filter(|(proxy, _)| state(proxy) == Some(wanted)).count() as u32;
        let (total, current, rejected) =
            (self.proxies.len() as u32, count(ProxyState::Current), count(ProxyState::Rejected));
        self.proxies.sort_by_key(|(proxy, _)| state(proxy));
        let mut bytes = 0;
        let shown = self.proxies.into_iter().filter_map(|(proxy, is_shown)| is_shown.then_some(proxy));
        let proxies = shown.take_while(|proxy| {
            bytes += proxy.encoded_len();
            bytes < RESULT_BYTES / 2
        });
        Canvass { proxies: proxies.collect(), total, current, rejected }
    }
}

/// The entry's id in canonical form, if the caller may write it.
fn writable(entry: &ResourceId, grant: &Grant) -> Result<ResourceId, Refusal> {
    let (hooks, mut problems) = (hooks_of(&entry.type_name)?, Problems::default());
    let entry = ResourceId { tenancy: hooks.scope().clip(entry.tenancy.as_ref()), ..entry.clone() };
    problems.tenancy(entry.tenancy.as_ref());
    problems.name("the entry's name", &entry.name);
    problems.into_result()?;
    let caller = grant.authorizer().ok_or_else(unknown_token)?;
    hooks.authorize_name(&Resource::from(entry.clone()), Access::Write, caller)?;
    Ok(entry)
}
