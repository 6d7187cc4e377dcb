//! All that runs out. Each kind is a metric, and a warning in the log well ahead.

use std::time::Duration;

use legation_hcl::format_duration;
use legation_link::Validity;
use legation_proto::Resource;
use legation_resources::acl::Token;
use time::OffsetDateTime;
use tokio::time::sleep;

use crate::{ca, lifetime::Lifetime, server::Server, stamps::unix_seconds, trust};

const REVIEW_INTERVAL: Duration = Duration::from_secs(5);
/// The time between two warnings about one thing, and about two things of one kind.
const SAME_PAUSE_SECONDS: i64 = 3600;
const OTHER_PAUSE_SECONDS: i64 = 60;

/// A kind of thing that runs out. Its metric is the seconds that the soonest has left.
pub(super) struct Expiry {
    pub(super) name: &'static str,
    pub(super) help: &'static str,
    /// What the warning tells the operator to do.
    remedy: &'static str,
    pub(super) lifetimes: fn(&Server) -> Vec<Lifetime>,
}

pub(super) const EXPIRIES: &[Expiry] = &[
    Expiry {
        name: "legation.mesh.root.expiry_seconds",
        help: "Time until the mesh's active root expires.",
        remedy: "replace it with `dataplane connect ca set-config`",
        lifetimes: |server| ca::root_lifetime(&server.store()).into_iter().collect(),
    },
    Expiry {
        name: "legation.mesh.intermediate.expiry_seconds",
        help: "Time until the first of the operator's intermediates expires.",
        remedy: "replace it with `dataplane connect ca set-config`",
        lifetimes: |server| ca::intermediate_lifetimes(&server.store()),
    },
    Expiry {
        name: "legation.acl.token_expiry_seconds",
        help: "Time until the first ACL token expires, of those that no login made.",
        remedy: "give its users another",
        lifetimes: tokens,
    },
    Expiry {
        name: "legation.join_token_expiry_seconds",
        help: "Time until the first replaced join token stops working.",
        remedy: "give new dataplanes the one that replaced it",
        lifetimes: trust::join_token_lifetimes,
    },
    Expiry {
        name: "legation.link.certificate_expiry_seconds",
        help: "Time until this server's certificate expires. It is renewed at half of its life.",
        remedy: "it should have been renewed, so check this host's clock",
        lifetimes: link_certificate,
    },
];

fn link_certificate(server: &Server) -> Vec<Lifetime> {
    let Validity { issued_at, expires_at } = server.trust.keyring.validity();
    let [start_unix, end_unix] = [issued_at, expires_at].map(|time| OffsetDateTime::from(time).unix_timestamp());
    vec![Lifetime { what: "this server's certificate for the link".into(), start_unix, end_unix }]
}

/// A login's token is left out, since it is meant to be short, and its holder can log in again.
fn tokens(server: &Server) -> Vec<Lifetime> {
    let lifetime = |resource: &Resource| {
        let token = resource.data_as::<Token>()?;
        token.auth_method.is_empty().then(|| Lifetime {
            what: format!("the ACL token with the accessor {}", resource.name),
            start_unix: (token.create_unix_millis / 1000) as i64,
            end_unix: (resource.expires_unix_millis / 1000) as i64,
        })
    };
    server.store().expired(u64::MAX).filter_map(lifetime).collect()
}

pub(crate) async fn warn_forever(server: &Server) {
    let mut alarms: Vec<_> = EXPIRIES.iter().map(|expiry| (expiry, Alarm::default())).collect();
    loop {
        sleep(REVIEW_INTERVAL).await;
        for (expiry, alarm) in &mut alarms {
            if let Some(warning) = alarm.review((expiry.lifetimes)(server), unix_seconds()) {
                tracing::warn!("{warning}: {}", expiry.remedy);
            }
        }
    }
}

/// Paces the warnings about one kind of thing.
#[derive(Default)]
struct Alarm {
    last_about: String,
    last_unix: i64,
}

impl Alarm {
    fn review(&mut self, lifetimes: Vec<Lifetime>, now: i64) -> Option<String> {
        let soonest = lifetimes.into_iter().filter(|life| life.is_near_end(now)).min_by_key(|life| life.end_unix)?;
        let pause = if soonest.what == self.last_about { SAME_PAUSE_SECONDS } else { OTHER_PAUSE_SECONDS };
        if now < self.last_unix + pause {
            return None;
        }
        let warning = match soonest.seconds_left(now) {
            0 => format!("{} has expired", soonest.what),
            left => format!("{} expires in {}", soonest.what, format_duration(Duration::from_secs(left))),
        };
        *self = Self { last_about: soonest.what, last_unix: now };
        Some(warning)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: i64 = 24 * 3600;

    fn life(what: &str, start_day: i64, end_day: i64) -> Lifetime {
        Lifetime { what: what.into(), start_unix: start_day * DAY, end_unix: end_day * DAY }
    }

    #[test]
    fn warnings_start_in_the_last_quarter_or_month_and_come_hourly() {
        assert_eq!([5, 6].map(|day| life("short", 0, 8).is_near_end(day * DAY)), [false, true]);
        let mut alarm = Alarm::default();
        let mut review = |now| alarm.review(vec![life("a", 0, 365)], now);
        assert_eq!(review(334 * DAY), None);
        assert_eq!(review(335 * DAY).unwrap(), "a expires in 720h0m0s");
        assert_eq!(review(335 * DAY + 3599), None);
        assert_eq!(review(335 * DAY + 3600).unwrap(), "a expires in 719h0m0s");
        assert_eq!(review(366 * DAY).unwrap(), "a has expired");
    }

    #[test]
    fn a_young_thing_that_ends_sooner_does_not_hide_an_old_one() {
        let warning = Alarm::default().review(vec![life("young", 350, 351), life("old", 0, 365)], 350 * DAY);
        assert_eq!(warning.unwrap(), "old expires in 360h0m0s");
    }
}
