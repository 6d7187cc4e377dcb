//! The arithmetic of splits within splits.

use std::cmp::Reverse;

use super::Share;
use crate::mesh::{
    HeaderChanges, Split,
    routing::{WHOLE, hundredths},
};

impl Share {
    /// This share of what a split sends on. Its weight is then out of the square of [`WHOLE`].
    ///
    /// Of two changes to one header, the one that a message meets last holds.
    pub(super) fn within(&self, split: &Split) -> Self {
        Self {
            weight: self.weight * hundredths(split.weight),
            target: self.target.clone(),
            request_headers: merged([split.request_headers.as_ref(), Some(&self.request_headers)]),
            response_headers: merged([Some(&self.response_headers), split.response_headers.as_ref()]),
        }
    }
}

fn merged(in_order: [Option<&HeaderChanges>; 2]) -> HeaderChanges {
    let mut all = HeaderChanges::default();
    for HeaderChanges { add, set, remove } in in_order.into_iter().flatten() {
        all.add.extend(add.clone());
        all.set.extend(set.clone());
        all.remove.extend(remove.iter().cloned());
    }
    all.remove.sort();
    all.remove.dedup();
    all
}

/// Scales weights to add up to [`WHOLE`], by rounding up those that are nearest to it. It fails if all are zero.
pub(super) fn apportion(shares: &mut [Share]) -> Option<()> {
    let total = Some(shares.iter().map(|share| u64::from(share.weight)).sum::<u64>()).filter(|&total| total > 0)?;
    let (mut left, mut remainders) = (WHOLE, Vec::new());
    for (place, share) in shares.iter_mut().enumerate() {
        let scaled = u64::from(share.weight) * u64::from(WHOLE);
        share.weight = (scaled / total) as u32;
        left -= share.weight;
        remainders.push((Reverse(scaled % total), place));
    }
    remainders.sort_unstable();
    remainders.iter().take(left as usize).for_each(|&(_, place)| shares[place].weight += 1);
    Some(())
}
