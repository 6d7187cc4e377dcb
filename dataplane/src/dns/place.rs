//! The labels at the end of a name that say where to look:
//! `[.NAMESPACE.ns][.PARTITION.ap][.PEER.peer][.GROUP.sg][.DATACENTER[.dc]]`.

use legation_proto::Tenancy;

use super::records::Zone;

/// Each marks the label before it.
pub(super) const MARKS: [&str; 5] = ["ns", "ap", "peer", "sg", "dc"];

/// The labels that say what is looked up.
pub(super) const KINDS: [&str; 7] = ["service", "connect", "ingress", "virtual", "query", "node", "addr"];

/// Where a name says to look.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Place<'z> {
    /// As far as it names one.
    pub(super) tenancy: Option<Tenancy>,
    pub(super) peer: String,
    pub(super) sameness_group: Option<String>,
    /// One of the other datacenters.
    pub(super) abroad: Option<&'z str>,
}

/// The labels before those, which are folded, and the place that they name. `None` if there can be no such place.
pub(super) fn split<'a, 'z>(mut labels: &'a [&'a str], zone: &Zone<'z>) -> Option<(&'a [&'a str], Place<'z>)> {
    let known = |name: &str| zone.datacenter_named(name);
    let mut bare_datacenter = None;
    if let [rest @ .., last] = labels
        && known(last).is_some()
        && is_free_for_datacenter(last, rest.last().copied())
    {
        (labels, bare_datacenter) = (rest, Some(*last));
    }
    let mut marked = [None; MARKS.len()];
    while let [rest @ .., name, mark] = labels
        && let Some(slot) = MARKS.iter().position(|known| known == mark).filter(|&slot| marked[slot].is_none())
    {
        (labels, marked[slot]) = (rest, Some(*name));
    }
    // The older forms, `web.service.NAMESPACE.DATACENTER` and `web.virtual.PEER`.
    if let ([rest @ .., name], [None, None, None, None, None]) = (labels, marked)
        && !KINDS.contains(name)
    {
        match rest.last() {
            Some(&("service" | "connect" | "ingress")) if bare_datacenter.is_some() || zone.config.prefer_namespace => {
                (labels, marked[0]) = (rest, Some(*name));
            }
            Some(&"virtual") => (labels, marked[2]) = (rest, Some(*name)),
            _ => {}
        }
    }
    let [namespace, partition, peer, group, datacenter] = marked;
    let datacenter = datacenter.or(bare_datacenter).map_or(Some(zone.datacenter), known)?;
    let place = Place {
        tenancy: Tenancy::written(partition.unwrap_or_default(), namespace.unwrap_or_default()),
        peer: peer.unwrap_or_default().into(),
        sameness_group: group.map(str::to_owned),
        abroad: Some(datacenter).filter(|named| *named != zone.datacenter),
    };
    let is_sound = [namespace, partition, peer, group].into_iter().flatten().all(Tenancy::is_name);
    (is_sound && peer.and(group).is_none()).then_some((labels, place))
}

/// A datacenter may be named like a kind or a mark, and then counts as one only where that would be out of place.
fn is_free_for_datacenter(label: &str, before: Option<&str>) -> bool {
    let follows_kind = before.is_some_and(|before| KINDS.contains(&before));
    if MARKS.contains(&label) {
        return follows_kind || before.is_none_or(|before| before.starts_with('_'));
    }
    follows_kind || !KINDS.contains(&label)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dns::DnsConfig;

    fn read(name: &str, datacenter: &str, prefer_namespace: bool) -> Option<String> {
        let labels = Vec::from_iter(name.split('.'));
        let (config, others) = (DnsConfig { prefer_namespace, ..DnsConfig::default() }, ["far".to_owned()]);
        let (rest, place) = split(&labels, &Zone { datacenter, others: &others, ..Zone::of(&config) })?;
        let Tenancy { partition, namespace, .. } = place.tenancy.unwrap_or_default();
        let beyond =
            [place.abroad.unwrap_or_default(), &place.peer, &place.sameness_group.unwrap_or_default()].join(":");
        Some(format!("{} {partition}/{namespace}{}", rest.join("."), beyond.trim_end_matches(':')))
    }

    #[test]
    fn a_name_may_be_in_another_datacenter_or_a_peer_or_a_group() {
        for (name, expected) in [
            ("web.service.far", Some("web.service /far")),
            ("web.ingress.far.dc", Some("web.ingress /far")),
            ("web.service.east.peer", Some("web.service /:east")),
            ("web.virtual.east", Some("web.virtual /:east")),
            ("one.node.east.peer.far.dc", Some("one.node /far:east")),
            ("web.service.all.sg", Some("web.service /::all")),
            ("web.service.all.sg.east.peer", None),
        ] {
            assert_eq!(read(name, "dc1", false).as_deref(), expected, "{name}");
        }
    }

    #[test]
    fn marks_come_in_any_order_and_the_older_form_needs_a_datacenter() {
        for (name, expected) in [
            ("web.service.team.ns", Some("web.service /team")),
            ("web.service.team.ns.east.ap.dc1.dc", Some("web.service east/team")),
            ("web.service.dc1.dc.east.ap.team.ns", Some("web.service east/team")),
            ("one.node.east.ap.dc1", Some("one.node east/")),
            ("web.service.node.ns", Some("web.service /node")),
            ("web.service.team.dc1", Some("web.service /team")),
            ("service.node.dc1", Some("service.node /")),
            ("web.service.team", Some("web.service.team /")),
            ("web.service.team.ns.dc2.dc", None),
            ("web.service.*.ns", None),
        ] {
            assert_eq!(read(name, "dc1", false).as_deref(), expected, "{name}");
        }
        assert_eq!(read("web.service.team", "dc1", true).unwrap(), "web.service /team");
    }

    #[test]
    fn a_datacenter_may_be_named_like_a_mark() {
        assert_eq!(read("web.service.ap", "ap", false).unwrap(), "web.service /");
        assert_eq!(read("web.service.east.ap", "ap", false).unwrap(), "web.service east/");
    }
}
