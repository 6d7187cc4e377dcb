//! Percentiles.

use std::time::Duration;

/// Every time that was measured, in order.
pub(crate) struct Latencies(Vec<Duration>);

impl Latencies {
    pub(crate) fn count(&self) -> usize {
        self.0.len()
    }

    /// The least time that `percent` in a hundred do not exceed.
    pub(crate) fn percentile(&self, percent: usize) -> Duration {
        let rank = (self.0.len() * percent).div_ceil(100).max(1);
        *self.0.get(rank - 1).expect("something was measured")
    }
}

impl FromIterator<Duration> for Latencies {
    fn from_iter<T: IntoIterator<Item = Duration>>(times: T) -> Self {
        let mut times = Vec::from_iter(times);
        times.sort_unstable();
        Self(times)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn percentiles(count: u64) -> [u64; 3] {
        let latencies: Latencies = (1..=count).rev().map(Duration::from_secs).collect();
        [50, 99, 100].map(|percent| latencies.percentile(percent).as_secs())
    }

    #[test]
    fn a_percentile_is_a_measured_time_and_never_flatters() {
        assert_eq!(percentiles(1000), [500, 990, 1000]);
        assert_eq!(percentiles(101), [51, 100, 101]);
        assert_eq!(percentiles(5), [3, 5, 5]);
        assert_eq!(percentiles(1), [1, 1, 1]);
    }
}
