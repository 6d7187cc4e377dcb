//! Damages inputs that are known to parse, and keeps those that still do as further seeds.

use std::{env, panic::catch_unwind};

use rand::{RngExt, SeedableRng, rngs::StdRng};

const DEFAULT_ROUNDS: u64 = 3000;
const CORPUS_SIZE: usize = 256;
/// Room to repeat a bracket well past every limit on nesting.
const INPUT_BYTES: usize = 8 * 1024;
/// Bytes that trouble any parser: other encodings, halves of characters, and numbers at the edge of their types.
const AWKWARD: [&[u8]; 12] = [
    b"\0",
    b"\r\n",
    b" ",
    b"\xef\xbb\xbf",
    b"\xff\xfe",
    b"\xc3",
    "é".as_bytes(),
    "\u{2028}🦀".as_bytes(),
    b"-0",
    b"9223372036854775808",
    b"340282366920938463463374607431768211456",
    b"1e999",
];

/// Runs `check` on many variants of the seeds. It panics at a bug, and otherwise says whether the input parsed.
///
/// `words` are the language's own, with spaces between them.
pub(crate) fn fuzz(seeds: &[&str], words: &str, check: fn(&[u8]) -> bool) {
    let rounds = setting("FUZZ_ROUNDS", DEFAULT_ROUNDS);
    let mut fuzzer = Fuzzer {
        random: StdRng::seed_from_u64(setting("FUZZ_SEED", 1)),
        corpus: seeds.iter().map(|seed| seed.as_bytes().to_vec()).collect(),
        words: words.split(' ').map(str::as_bytes).chain(AWKWARD).collect(),
    };
    seeds.iter().for_each(|seed| assert!(check(seed.as_bytes()), "the seed {seed:?} does not parse"));
    let mut parsed = 0;
    for round in 0..rounds {
        let input = fuzzer.variant();
        let Ok(parses) = catch_unwind(|| check(&input)) else {
            panic!("round {round} failed on b\"{}\"", input.escape_ascii())
        };
        if parses {
            parsed += 1;
            fuzzer.keep(input, seeds.len());
        }
    }
    assert!((rounds / 100..rounds).contains(&parsed), "{parsed} of {rounds} inputs parsed, which tests only one side");
}

fn setting(variable: &str, default: u64) -> u64 {
    env::var(variable).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{variable} must be a number")))
}

struct Fuzzer<'a> {
    random: StdRng,
    corpus: Vec<Vec<u8>>,
    words: Vec<&'a [u8]>,
}

impl Fuzzer<'_> {
    fn variant(&mut self) -> Vec<u8> {
        let mut input = self.corpus[self.random.random_range(0..self.corpus.len())].clone();
        for _ in 0..self.random.random_range(1..=3) {
            let start = self.random.random_range(0..=input.len());
            let end = input.len().min(start + self.random.random_range(0..8));
            let replacement = self.replacement(&input[start..end]);
            let end = if self.random.random() { start } else { end };
            input.splice(start..end, replacement);
        }
        let length =
            if self.random.random_ratio(1, 20) { self.random.random_range(0..=input.len()) } else { INPUT_BYTES };
        input.truncate(length);
        input
    }

    fn replacement(&mut self, original: &[u8]) -> Vec<u8> {
        let word = self.words[self.random.random_range(0..self.words.len())];
        match self.random.random_range(0..20) {
            0..4 => Vec::new(),
            4..7 => vec![self.random.random()],
            7..14 => word.into(),
            14 => word.repeat(self.random.random_range(2..3000)),
            15 => original.repeat(self.random.random_range(2..100)),
            _ => {
                let other = &self.corpus[self.random.random_range(0..self.corpus.len())];
                let start = self.random.random_range(0..=other.len());
                other[start..self.random.random_range(start..=other.len())].into()
            }
        }
    }

    /// The seeds are never displaced, so the corpus cannot drift away from the rarer forms.
    fn keep(&mut self, input: Vec<u8>, seeds: usize) {
        if input.len() > INPUT_BYTES / 16 {
            return;
        }
        if self.corpus.len() == CORPUS_SIZE {
            self.corpus.swap_remove(self.random.random_range(seeds..CORPUS_SIZE));
        }
        self.corpus.push(input);
    }
}
