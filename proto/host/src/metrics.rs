//! What a process measures of itself, in the one form from which every format is written.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

/// One value of one metric.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    /// Words between dots, of which the first is `legation`. A counter's ends in `_total`.
    pub name: &'static str,
    /// What it means.
    pub help: &'static str,
    /// A label's name and value. Both are in the program's text, so no user can add a series.
    pub label: Option<(&'static str, &'static str)>,
    /// A count, or seconds.
    pub value: f64,
}

impl Sample {
    /// Whether it counts from the start of the process.
    pub fn is_counter(&self) -> bool {
        self.name.ends_with("_total")
    }
}

/// The samples of one moment. Those of one metric are next to each other.
#[derive(Debug, Default)]
pub struct Samples(pub Vec<Sample>);

impl Samples {
    /// Adds a metric, unless it has no value now.
    pub fn add(&mut self, name: &'static str, help: &'static str, value: impl Quantity) {
        self.0.extend(value.amount().map(|value| Sample { name, help, label: None, value }));
    }

    /// Adds a metric that has a series for each value of a label.
    pub fn add_each(
        &mut self,
        name: &'static str,
        help: &'static str,
        label: &'static str,
        series: impl IntoIterator<Item = (&'static str, impl Quantity)>,
    ) {
        for (text, value) in series {
            self.0.extend(value.amount().map(|value| Sample { name, help, label: Some((label, text)), value }));
        }
    }
}

/// What a metric can show.
pub trait Quantity {
    /// Its number, if it has one.
    fn amount(self) -> Option<f64>;
}

macro_rules! quantities {
    ($($type:ty: |$value:ident| $amount:expr,)*) => {$(
        impl Quantity for $type {
            fn amount(self) -> Option<f64> {
                let $value = self;
                Some($amount)
            }
        }
    )*};
}

quantities! {
    u64: |count| count as f64,
    usize: |count| count as f64,
    bool: |is_so| u8::from(is_so).into(),
    Duration: |time| time.as_micros() as f64 / 1e6,
}

impl<T: Quantity> Quantity for Option<T> {
    fn amount(self) -> Option<f64> {
        self?.amount()
    }
}

/// A count that is cheap enough for any path.
#[derive(Debug, Default)]
pub struct Counter(AtomicU64);

impl Counter {
    /// One at zero.
    pub const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    /// Raises it.
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    /// Its value.
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}
