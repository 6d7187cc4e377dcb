//! What holds of the chains of any entries over a few names.

use std::collections::BTreeSet;

use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};

use super::*;
use crate::mesh::routing::WHOLE;

const NAMES: &[&str] = &["a", "b", "c", "d"];
const REFERENCES: &[&str] = &["", "a", "b", "c", "d", "/v1", "b/v1", "c/v2", "@dc2", "d@dc1"];

fn entry() -> impl Strategy<Value = Resource> {
    let (name, references) = (|| select(NAMES), || vec(select(REFERENCES), 1..4));
    prop_oneof![
        1 => (name(), select(&[Protocol::Tcp, Protocol::Grpc][..])).prop_map(|(name, it)| speaks(name, it)),
        4 => (name(), references()).prop_map(|(name, to)| router(name, &to)),
        6 => (name(), references(), 0..=5000u32).prop_map(|(name, to, each)| {
            let mut legs = Vec::from_iter(to.into_iter().map(|to| (f64::from(each) / 100.0, to)));
            legs[0].0 = f64::from(WHOLE - each * (legs.len() as u32 - 1)) / 100.0;
            splitter(name, &legs)
        }),
        4 => (name(), select(REFERENCES)).prop_map(|(name, to)| redirect(name, to)),
        8 => (name(), select(&["*", "v1"][..]), references(), select(&["", "v2"][..])).prop_map(|(name, of, to, it)| {
            Resource::new(name, &ServiceResolver { default_subset: it.into(), ..failing_over(of, &to) })
        }),
    ]
}

/// Entries of which no two have the same type and name.
fn stored() -> impl Strategy<Value = Vec<Resource>> {
    vec(entry(), 0..8).prop_map(|written| {
        let all = NAMES.iter().map(|name| speaks(name, Protocol::Http)).chain(written);
        BTreeMap::from_iter(all.map(|entry| ((entry.type_name.clone(), entry.name.clone()), entry)))
            .into_values()
            .collect()
    })
}

fn read_by_a(all: &[Resource]) -> Vec<&Resource> {
    let find = |type_name: &str, _: &Option<Tenancy>, name: &str| {
        all.iter().find(|entry| entry.type_name == type_name && entry.name == name)
    };
    entries_of(&ServiceId::new(&None, "a"), find)
}

fn requests() -> impl Iterator<Item = Request> {
    [None, Some(Protocol::Tcp), Some(Protocol::Grpc)].into_iter().flat_map(|protocol| {
        ["dc1", "dc2"].map(|datacenter| Request { protocol, datacenter: datacenter.into(), ..request("a") })
    })
}

proptest! {
    #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_chain_describes_just_the_targets_that_it_leads_to_and_loses_no_calls(all in stored()) {
        let Ok(chain) = compile(&all.iter().collect(), &request("a")) else { return Ok(()) };
        let mut called = BTreeSet::new();
        for next in chain.routes.iter().map(|(_, next)| next).chain([&chain.next]) {
            match next {
                Next::Target(target) => called.extend([target]),
                Next::Split(_, shares) => {
                    prop_assert!(chain.protocol.is_http());
                    prop_assert_eq!(shares.iter().map(|share| share.weight).sum::<u32>(), WHOLE);
                    called.extend(shares.iter().map(|share| &share.target));
                }
            }
        }
        prop_assert_eq!(&called, &chain.resolutions.keys().collect::<BTreeSet<_>>());
        called.extend(chain.resolutions.values().flat_map(|resolution| &resolution.failover));
        prop_assert_eq!(called, chain.targets.keys().collect::<BTreeSet<_>>());
    }

    #[test]
    fn the_entries_that_a_chain_is_said_to_read_give_the_same_chain_as_all_do(all in stored()) {
        let (whole, part) = (Entries::from_iter(&all), Entries::from_iter(read_by_a(&all)));
        for request in requests() {
            prop_assert_eq!(compile(&part, &request), compile(&whole, &request));
        }
    }

    #[test]
    fn a_chain_passes_its_check_exactly_if_it_compiles_for_every_caller(all in stored()) {
        let entries = Entries::from_iter(&all);
        let compiles = requests().all(|request| compile(&entries, &request).is_ok());
        prop_assert_eq!(check(&ServiceId::new(&None, "a"), &read_by_a(&all)).is_ok(), compiles);
    }
}
