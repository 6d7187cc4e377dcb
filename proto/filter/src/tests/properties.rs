use proptest::{
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};

use super::*;

/// An expression's text, how tightly its outermost operator binds, and its verdict on each of the rows.
#[derive(Clone, Debug)]
struct Modelled {
    text: String,
    binding: u8,
    verdicts: [bool; 3],
}

impl Modelled {
    /// With parentheses only where they are needed.
    fn within(&self, binding: u8) -> String {
        if self.binding < binding { format!("({})", self.text) } else { self.text.clone() }
    }

    fn join(keyword: &str, binding: u8, rule: fn(bool, bool) -> bool, (left, right): (Self, Self)) -> Self {
        let text = format!("{} {keyword} {}", left.within(binding), right.within(binding));
        Self { text, binding, verdicts: std::array::from_fn(|row| rule(left.verdicts[row], right.verdicts[row])) }
    }
}

fn modelled() -> impl Strategy<Value = Modelled> {
    let atom = |text: &str, rule: fn(&Row) -> bool| Modelled {
        text: text.into(),
        binding: 2,
        verdicts: rows().each_ref().map(rule),
    };
    let atoms = vec![
        atom("Port == 80", |row| row.listener.port == 80),
        atom("all not in Tags", |row| row.tags.iter().all(|tag| tag != "all")),
        atom(r#""/Proxy" is not nil"#, |row| row.proxy.is_some()),
        atom("Checks.Status != warning", |row| row.checks.iter().any(|check| check.status != "warning")),
        atom("all Checks as c { c.Codes is empty }", |row| row.checks.iter().all(|check| check.codes.is_empty())),
    ];
    select(atoms).prop_recursive(6, 32, 2, |inner| {
        prop_oneof![
            (inner.clone(), inner.clone()).prop_map(|pair| Modelled::join("or", 0, |a, b| a || b, pair)),
            (inner.clone(), inner.clone()).prop_map(|pair| Modelled::join("and", 1, |a, b| a && b, pair)),
            inner.prop_map(|inner| Modelled {
                text: format!("not {}", inner.within(2)),
                binding: 2,
                verdicts: inner.verdicts.map(|verdict| !verdict),
            }),
        ]
    })
}

fn jumble() -> impl Strategy<Value = String> {
    let pieces =
        r#"( ) { } , _ == != not and or in is empty nil any as matches Tags Meta Checks.Codes . [ ] " ` \ é -1 x"#;
    let pieces: Vec<_> = pieces.split(' ').chain([" "; 12]).collect();
    prop::collection::vec(select(pieces), 0..12).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn an_expression_means_what_its_tree_does(expression in modelled()) {
        let filter = parse(&expression.text).unwrap();
        prop_assert_eq!(rows().map(|row| filter.admits(&row)), expression.verdicts);
    }

    #[test]
    fn any_text_can_be_a_key_or_a_value(key: String, value: String) {
        let escaped = |text: &str| text.bytes().map(|byte| format!("\\x{byte:02x}")).collect::<String>();
        let pointer = format!("/Meta/{}", key.replace('~', "~0").replace('/', "~1"));
        let text = format!(r#"Meta["{}"] == "{2}" and "{}" == "{2}""#, escaped(&key), escaped(&pointer), escaped(&value));
        let filter = parse(&text).unwrap();
        let row = |value| Row { meta: Some([(key.clone(), value)].into()), ..Row::default() };
        let (longer, same) = (row(format!("{value} ")), row(value));
        prop_assert!(filter.admits(&same) && !filter.admits(&longer));
    }

    #[test]
    fn a_mistake_lies_within_its_text(jumbled in jumble(), arbitrary: String) {
        for text in [jumbled, arbitrary] {
            let places = 1..=text.chars().count() + 1;
            prop_assert!(parse(&text).err().is_none_or(|error| places.contains(&error.character)));
        }
    }
}
