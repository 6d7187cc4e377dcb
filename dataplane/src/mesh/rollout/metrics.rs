//! The Envoys' progress, summed up so that no metric has a series for each proxy.

use legation_host::metrics::Samples;
use tokio::time::Instant;

use super::Envoys;

impl Envoys {
    pub(crate) fn measure(&self, samples: &mut Samples) {
        let (roll, now) = (self.roll.borrow(), Instant::now());
        let all = || roll.streams.values().map(|stream| &stream.progress);
        let rejecting = all().filter(|progress| progress.is_rejecting()).count();
        let lag = all().map(|progress| progress.lag(now)).max().unwrap_or_default();
        samples.add("legation.xds.streams", "Envoys that are connected, and have been let in.", all().count());
        samples.add("legation.xds.streams_rejecting", "Those that reject part of their configuration.", rejecting);
        samples.add("legation.xds.lag_seconds", "The longest that one has lacked some of its configuration.", lag);
        samples.add("legation.xds.snapshots_total", "New configurations that were made for them.", roll.offered);
        samples.add("legation.xds.rejections_total", "Times that one has rejected something new.", roll.rejected);
    }
}
