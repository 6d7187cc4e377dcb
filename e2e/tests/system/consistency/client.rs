//! A client that reads, writes and swaps at random, and records what it sees.

use std::sync::atomic::{AtomicU64, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use legation_e2e::{Http, Reply};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::history::{ABSENT, History, Op, Value};

pub(super) const KEYS: usize = 4;

static LAST_VALUE: AtomicU64 = AtomicU64::new(ABSENT);

pub(super) struct Client<'a> {
    http: Http,
    random: StdRng,
    histories: &'a [History; KEYS],
    /// The value and modify index that it last read of each key.
    seen: [(Value, u64); KEYS],
}

impl<'a> Client<'a> {
    pub(super) fn new(http: Http, seed: u64, histories: &'a [History; KEYS]) -> Self {
        Self { http, random: StdRng::seed_from_u64(seed), histories, seen: [(ABSENT, 0); KEYS] }
    }

    /// Makes a default read, and says whether it was answered.
    pub(super) fn read(&mut self) -> bool {
        let key = self.random.random_range(0..KEYS);
        self.read_key(key)
    }

    /// Makes a write or a swap, and says whether it was answered.
    pub(super) fn change(&mut self) -> bool {
        let (key, to) = (self.random.random_range(0..KEYS), LAST_VALUE.fetch_add(1, Ordering::Relaxed) + 1);
        if self.random.random_bool(0.4) {
            return self.put(key, "", to, |_| Op::Write(to));
        }
        // Without a fresh read, nearly every swap would fail.
        if self.random.random_bool(0.7) && !self.read_key(key) {
            return false;
        }
        let (from, index) = self.seen[key];
        self.put(key, &format!("?cas={index}"), to, |swapped| Op::Swap { from, to, swapped })
    }

    fn read_key(&mut self, key: usize) -> bool {
        let history = &self.histories[key];
        let began = history.now();
        let Some(reply) = answer(self.http.get(&format!("/v1/kv/{key}"))) else { return false };
        self.seen[key] = if reply.status == 404 { (ABSENT, 0) } else { entry(reply) };
        history.record(began, Some(history.now()), Op::Read(self.seen[key].0));
        true
    }

    fn put(&self, key: usize, query: &str, value: Value, op: impl FnOnce(Option<bool>) -> Op) -> bool {
        let history = &self.histories[key];
        let began = history.now();
        let outcome = answer(self.http.put(&format!("/v1/kv/{key}{query}"), value)).map(|reply| reply.json() == true);
        history.record(began, outcome.map(|_| history.now()), op(outcome));
        outcome.is_some()
    }
}

fn answer(reply: Reply) -> Option<Reply> {
    (reply.status < 500).then_some(reply)
}

fn entry(reply: Reply) -> (Value, u64) {
    let entry = &reply.json()[0];
    let value = String::from_utf8(BASE64_STANDARD.decode(entry["Value"].as_str().unwrap()).unwrap()).unwrap();
    (value.parse().unwrap(), entry["ModifyIndex"].as_u64().unwrap())
}
