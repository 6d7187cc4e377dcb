//! Who may connect to a service, in the terms in which Envoy judges a certificate.

use std::collections::{BTreeMap, BTreeSet};

use envoy_types::pb::envoy::extensions::string_matcher::lua::v3::Lua;
use envoy_types::pb::envoy::r#type::matcher::v3::{RegexMatcher, StringMatcher, string_matcher::MatchPattern};
use envoy_types::pb::xds::core::v3::TypedExtensionConfig;
use envoy_types::util::pack_any;
use legation_proto::{CaRoots, names::WILDCARD};
use legation_resources::mesh::intentions::{Breadth, Intentions, Origin, Party, Verdict};

use super::parts;
use crate::{Base, Peer};

/// Follows the definitions of `domain`, `others` and `verdicts`. Envoy takes an error in it as a refusal.
const SCRIPT: &str = r#"
function envoy_match(id)
  local partition, namespace, service = id:lower():match("^(.+/ns/)([^/]+/dc/)[^/]+(/svc/[^/]+)$")
  if partition == nil then return false end
  for _, key in ipairs({partition .. namespace .. service, partition .. namespace, partition}) do
    if verdicts[key] ~= nil then return verdicts[key] end
  end
  return others and id:sub(1, #domain) == domain
end
"#;

/// Intentions for whole connections, with their precedence settled, since Envoy has none.
pub(super) struct Callers<'a> {
    /// Whether each party is allowed. The narrowest that covers a caller decides.
    pub(super) verdicts: BTreeMap<Party, bool>,
    /// For the rest of this cluster. The rest of each peer has a verdict, and any other cluster is denied.
    pub(super) allow_others: bool,
    pub(super) realms: &'a Realms<'a>,
}

/// The clusters whose certificates a service takes.
pub(super) struct Realms<'a> {
    pub(super) own: &'a CaRoots,
    /// The service's, spelt out.
    pub(super) partition: String,
    pub(super) peers: BTreeMap<&'a str, &'a Peer>,
}

/// A party in any datacenter: how its SPIFFE ids begin and end, in lower case.
pub(super) struct Ids {
    pub(super) prefix: String,
    /// Empty for a wildcard.
    pub(super) suffix: String,
}

impl<'a> Callers<'a> {
    pub(super) fn new(intentions: &Intentions, realms: &'a Realms) -> Self {
        let mut verdicts = BTreeMap::from_iter(realms.whole_peers().map(|peer| (peer, intentions.default_allow)));
        let settled = intentions.settled().into_iter().filter(|(party, _)| realms.ids_of(party).is_some());
        verdicts.extend(settled.map(|(party, decision)| (party, decision.verdict == Verdict::Allow)));
        Self { verdicts, allow_others: intentions.default_allow, realms }
    }

    /// For a listener that judges requests, and so can tell a caller that it is denied.
    pub(super) fn everyone(realms: &'a Realms) -> Self {
        Self::new(&Intentions { default_allow: true, ..Intentions::default() }, realms)
    }

    /// An allowed caller's id matches one of these. There is always one, as Envoy takes none to admit everybody.
    pub(super) fn matchers(&self) -> Vec<StringMatcher> {
        let domain = format!("spiffe://{}/", self.realms.own.trust_domain);
        let patterns = if self.exceptions().any(|(_, allowed)| !allowed) {
            vec![self.script(&domain)]
        } else if self.allow_others || self.exceptions().next().is_some() {
            let others = self.allow_others.then_some(MatchPattern::Prefix(domain));
            others.into_iter().chain(self.exceptions().map(|(ids, _)| ids.pattern())).collect()
        } else {
            // No service has this id.
            vec![MatchPattern::Exact(domain)]
        };
        patterns.into_iter().map(parts::in_any_case).collect()
    }

    /// The verdicts that differ from what would hold without them.
    fn exceptions(&self) -> impl Iterator<Item = (Ids, bool)> {
        let around = |party: &Party| {
            let mut wider = Breadth::ALL.into_iter().filter(|&breadth| breadth > party.breadth());
            let verdict = wider.find_map(|breadth| self.verdicts.get(&party.widened(breadth)).copied());
            verdict.unwrap_or(self.allow_others && party.origin == Origin::Here)
        };
        let differing = self.verdicts.iter().filter(move |&(party, &allowed)| allowed != around(party));
        differing.filter_map(|(party, &allowed)| Some((self.realms.ids_of(party)?, allowed)))
    }

    /// Neither Envoy's plain matchers nor its regexes can say "all but these".
    fn script(&self, domain: &str) -> MatchPattern {
        let quoted = |text: &str| format!("\"{}\"", text.as_bytes().escape_ascii());
        let entry = |(ids, allowed): (Ids, bool)| format!("[{}] = {allowed},\n", quoted(&(ids.prefix + &ids.suffix)));
        let (domain, verdicts) = (quoted(domain), String::from_iter(self.exceptions().map(entry)));
        let others = self.allow_others;
        let script = format!("local domain, others = {domain}, {others}\nlocal verdicts = {{\n{verdicts}}}{SCRIPT}");
        let typed_config = Some(pack_any(Lua { source_code: Some(parts::inline(script)) }));
        MatchPattern::Custom(TypedExtensionConfig { name: "envoy.string_matcher.lua".into(), typed_config })
    }
}

impl<'a> Realms<'a> {
    /// This cluster, and the peers of a proxy that have these names.
    pub(super) fn of(proxy: &'a Base, peers: &'a BTreeSet<String>) -> Self {
        let peers = peers.iter().filter_map(|name| Some((name.as_str(), &**proxy.peers.get(name)?))).collect();
        Self { own: &proxy.identity.roots, partition: Party::new(&proxy.sidecar.tenancy, "").partition, peers }
    }

    /// This cluster's, and then each peer's.
    pub(super) fn trust_domains(&self) -> impl Iterator<Item = &str> {
        [&self.own.trust_domain]
            .into_iter()
            .chain(self.peers.values().map(|it| &it.identity.trust_domain))
            .map(String::as_str)
    }

    /// All of this cluster, and of each peer the partition that is peered with.
    pub(super) fn everyone(&self) -> impl Iterator<Item = Ids> {
        [Ids::of_domain(&self.own.trust_domain)]
            .into_iter()
            .chain(self.whole_peers().filter_map(|peer| self.ids_of(&peer)))
    }

    fn whole_peers(&self) -> impl Iterator<Item = Party> {
        self.peers
            .keys()
            .map(|peer| Party { origin: Origin::of(peer, ""), ..Party::of(&self.partition, WILDCARD, WILDCARD) })
    }

    /// A party in a cluster that is not one of them has none.
    pub(super) fn ids_of(&self, party: &Party) -> Option<Ids> {
        let (trust_domain, partition) = match &party.origin {
            Origin::Here => (&self.own.trust_domain, &party.partition),
            Origin::Peer(name) => {
                self.peers.get(name.as_str()).map(|it| (&it.identity.trust_domain, &it.identity.partition))?
            }
            Origin::Group(_) => return None,
        };
        Some(Ids::new(&Party::of(partition, &party.namespace, &party.name), trust_domain))
    }
}

impl Ids {
    pub(super) fn of_domain(trust_domain: &str) -> Self {
        Self { prefix: format!("spiffe://{trust_domain}/"), suffix: String::new() }
    }

    fn new(party: &Party, trust_domain: &str) -> Self {
        let id =
            CaRoots::naming(trust_domain, "").spiffe_id(party.tenancy().as_ref(), &party.name).to_ascii_lowercase();
        // With no datacenter, an id ends in `NAMESPACE/dc//svc/NAME`, and the name is percent-encoded.
        let (prefix, suffix) = id.split_at(id.rfind("/svc/").unwrap_or_default());
        let (prefix, suffix) = match party.breadth() {
            Breadth::Service => (prefix, suffix),
            Breadth::Namespace => (prefix, ""),
            Breadth::Partition => (prefix.trim_end_matches("/dc/").trim_end_matches(|c| c != '/'), ""),
        };
        Self { prefix: prefix.into(), suffix: suffix.into() }
    }

    /// Plain matchers that an id of the party passes all of, the more telling one first.
    pub(super) fn ends(self) -> impl Iterator<Item = MatchPattern> {
        let suffix = (!self.suffix.is_empty()).then_some(MatchPattern::Suffix(self.suffix));
        suffix.into_iter().chain([MatchPattern::Prefix(self.prefix)])
    }

    /// One matcher for both ends. A full stop is the only character of an id that means more in a regex.
    fn pattern(self) -> MatchPattern {
        if self.suffix.is_empty() {
            return MatchPattern::Prefix(self.prefix);
        }
        let regex = format!("(?i){}[^/]+{}", self.prefix, self.suffix).replace('.', "\\.");
        MatchPattern::SafeRegex(RegexMatcher { regex, ..Default::default() })
    }
}
