//! What a dataplane measures when it is scraped, or pushes. A new metric also takes a line of `docs/metrics.md`.

use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use legation_host::{linux, metrics::Samples};
use legation_local::PROBE_RESULTS;
use legation_proto::{Health, Permissions, Query};
use legation_uplink::{Slot, Uplink};

use super::Context;
use crate::dns;

pub(crate) fn measure(context: &Context) -> Samples {
    let mut samples = Samples::default();
    of_node(context, &mut samples);
    of_link(&context.uplink, &mut samples);
    of_expiries(context, &mut samples);
    dns::measure(&mut samples);
    context.envoys.measure(&mut samples);
    legation_template::measure(&mut samples);
    samples.add("legation.runtime.resident_bytes", "The size of this process in memory.", linux::resident_bytes());
    let tasks = tokio::runtime::Handle::current().metrics().num_alive_tasks();
    samples.add("legation.runtime.tasks", "Tasks that have not ended.", tasks);
    samples
}

fn of_node(context: &Context, samples: &mut Samples) {
    let state = context.local.state();
    let checks = |status| state.checks().filter(|check| check.status() == status).count();
    samples.add("legation.agent.services", "Services registered on this node.", state.services().count());
    let statuses = [Health::Passing, Health::Warning, Health::Critical];
    let counts = statuses.map(|status| (status.as_str(), checks(status)));
    samples.add_each("legation.agent.checks", "Checks on this node, by their status.", "status", counts);
    let results = statuses.map(|status| (status.as_str(), PROBE_RESULTS[status as usize].get()));
    samples.add_each("legation.agent.probes_total", "Runs of this node's checks, by their result.", "result", results);
}

fn of_link(uplink: &Uplink, samples: &mut Samples) {
    let status = uplink.status();
    samples.add("legation.link.connected", "Whether a server holds this dataplane's feed.", status.server.is_some());
    samples.add("legation.link.connections_total", "Feeds that it has opened to a server.", uplink.connection_count());
    samples.add(
        "legation.link.known_leader",
        "Whether this dataplane is in touch with a leader.",
        status.known_leader(),
    );
    samples.add("legation.link.known_servers", "Servers in the cluster, as last heard.", status.servers.servers.len());
    samples.add("legation.link.views", "Queries that this dataplane is subscribed to.", uplink.view_count());
    let lag = "Time since the feed was last known to have brought all that was committed.";
    samples.add("legation.link.feed_lag_seconds", lag, uplink.feed_lag());
    let age = "The age of the oldest view, which may be of another datacenter or a peer.";
    samples.add("legation.link.view_age_seconds", age, uplink.oldest_view_age());
}

fn of_expiries(context: &Context, samples: &mut Samples) {
    samples.add(
        "legation.link.certificate_expiry_seconds",
        "Time until this node's certificate expires. It is renewed at half of its life.",
        context.uplink.certificate_validity().map(|validity| validity.left_at(SystemTime::now()).as_secs()),
    );
    samples.add(
        "legation.acl.token_expiry_seconds",
        "Time until the default token expires, if it does. It is 0 for one that is refused.",
        default_tokens_seconds_left(context),
    );
    samples.add(
        "legation.mesh.leaf.expiry_seconds",
        "Time until the first of this dataplane's leaf certificates expires.",
        context.leaves.seconds_until(|leaf| leaf.not_after_unix),
    );
    samples.add(
        "legation.mesh.root.expiry_seconds",
        "Time until the first of the roots of this dataplane's leaves expires.",
        context.leaves.seconds_until(|leaf| leaf.root_not_after_unix),
    );
}

fn default_tokens_seconds_left(context: &Context) -> Option<u64> {
    let view = context.tokens.uplink(Slot::Default).view(Query::permissions());
    let Ok(answer) = view.loaded().now_or_never()? else { return Some(0) };
    let expires = answer.first::<Permissions>()?.token.as_ref()?.expires_unix_millis;
    let left = (SystemTime::UNIX_EPOCH + Duration::from_millis(expires)).duration_since(SystemTime::now());
    (expires > 0).then(|| left.unwrap_or_default().as_secs())
}
