//! What clients saw of a few keys, and whether one register for each key can explain it.

use std::sync::{Mutex, MutexGuard};
use std::time::Instant;

use legation_e2e::PATIENCE;
use porcupine_rs::{CheckResult, Model, Operation, check_operations_timeout};

/// No two writes have the same value, so comparing values is the same as comparing modify indexes.
pub(super) type Value = u64;

/// What a key holds before its first write.
pub(super) const ABSENT: Value = 0;

/// The end of an operation that got no clear answer. It may take effect at any later time, or never.
const NEVER: i64 = i64::MAX;

#[derive(Clone, Copy, Debug)]
pub(super) enum Op {
    Read(Value),
    Write(Value),
    /// `swapped` is unknown if there was no clear answer.
    Swap {
        from: Value,
        to: Value,
        swapped: Option<bool>,
    },
}

#[derive(Clone, Debug)]
struct Register;

impl Model for Register {
    type State = Value;
    type Op = Op;
    type Metadata = ();

    fn init() -> Value {
        ABSENT
    }

    fn step(&held: &Value, &op: &Op) -> (bool, Value) {
        match op {
            Op::Read(value) => (value == held, held),
            Op::Write(value) => (true, value),
            Op::Swap { from, to, swapped } if from == held => (swapped != Some(false), to),
            Op::Swap { swapped, .. } => (swapped != Some(true), held),
        }
    }
}

/// The operations on one key.
pub(super) struct History {
    start: Instant,
    operations: Mutex<Vec<Operation<Register>>>,
}

impl History {
    pub(super) fn new() -> Self {
        Self { start: Instant::now(), operations: Mutex::default() }
    }

    pub(super) fn now(&self) -> i64 {
        self.start.elapsed().as_nanos() as i64
    }

    /// Adds an operation, which has no end if its outcome is unknown.
    pub(super) fn record(&self, began: i64, ended: Option<i64>, op: Op) {
        let return_time = ended.unwrap_or(NEVER);
        self.operations().push(Operation { client_id: None, call_time: began, return_time, op, metadata: None });
    }

    /// How many of the operations that were answered are of this kind.
    pub(super) fn count(&self, is_of_kind: impl Fn(&Op) -> bool) -> usize {
        self.operations().iter().filter(|it| it.return_time != NEVER && is_of_kind(&it.op)).count()
    }

    pub(super) fn check(&self) -> CheckResult {
        check_operations_timeout(&self.operations(), PATIENCE)
    }

    /// A line for each operation, with its times in nanoseconds.
    pub(super) fn describe(&self) -> String {
        self.operations().iter().map(|it| format!("{}..{} {:?}\n", it.call_time, it.return_time, it.op)).collect()
    }

    fn operations(&self) -> MutexGuard<'_, Vec<Operation<Register>>> {
        self.operations.lock().unwrap()
    }
}

fn verdict(operations: &[(i64, Option<i64>, Op)]) -> CheckResult {
    let history = History::new();
    operations.iter().for_each(|&(began, ended, op)| history.record(began, ended, op));
    history.check()
}

#[test]
fn the_checker_rejects_known_bad_histories() {
    let swap = |from, to, swapped| Op::Swap { from, to, swapped: Some(swapped) };
    for (fault, second, third) in [
        ("a stale read", (3, Some(4), Op::Write(2)), (5, Some(6), Op::Read(1))),
        ("a lost write", (3, Some(4), Op::Read(1)), (5, Some(6), Op::Read(ABSENT))),
        ("two winners of one swap", (3, Some(6), swap(1, 2, true)), (4, Some(5), swap(1, 3, true))),
        ("a swap that was applied twice", (3, Some(4), swap(1, 2, false)), (5, Some(6), Op::Read(2))),
        ("a read from the future", (3, Some(4), Op::Read(2)), (5, None, Op::Write(2))),
    ] {
        assert_eq!(verdict(&[(1, Some(2), Op::Write(1)), second, third]), CheckResult::Illegal, "{fault}");
    }
}

#[test]
fn an_unanswered_write_may_land_late_or_never_but_only_once() {
    let reads_after_it = |values: [Value; 3]| {
        let [first, second, third] = values.map(Op::Read);
        let writes = [(1, None, Op::Write(1)), (2, Some(3), Op::Write(2))];
        verdict(&[writes.as_slice(), &[(4, Some(5), first), (6, Some(7), second), (8, Some(9), third)]].concat())
    };
    assert_eq!(reads_after_it([2, 2, 2]), CheckResult::Ok);
    assert_eq!(reads_after_it([2, 1, 1]), CheckResult::Ok);
    assert_eq!(reads_after_it([1, 2, 1]), CheckResult::Illegal);
}
