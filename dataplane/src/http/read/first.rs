//! A read that is answered by the first of several queries to have what is wanted.

use futures_util::FutureExt;
use futures_util::future::{select_all, try_join_all};
use legation_proto::Query;
use legation_uplink::Answer;

use super::{INDEX, Mode, Wait};
use crate::http::{error::Result, reply::Reply, request::Request};

impl Request {
    /// Answers with the first of the queries that `listing` leads to that will do, or else with the first of all.
    ///
    /// Its index is the highest of them all, since a change to any can change which one answers.
    pub(in crate::http) async fn read_first(
        &self,
        listing: Query,
        queries_in: impl Fn(&Answer) -> Result<Vec<Query>>,
        will_do: impl Fn(&Answer) -> bool,
        render: impl Fn(&Answer) -> Reply,
    ) -> Result<Reply> {
        let (mode, wait, mut seen) = (Mode::of(self)?, Wait::new(&self.params)?, self.blocking_index()?);
        loop {
            let listed = self.follow(&mode, listing.clone()).await?;
            let mut all =
                try_join_all(queries_in(&listed.0.answer)?.into_iter().map(|it| self.follow(&mode, it))).await?;
            all.push(listed);
            let index = all.iter().map(|(reading, _)| reading.answer.index()).max().unwrap_or_default();
            if index > seen {
                let (chosen, _) = all.iter().find(|(reading, _)| will_do(&reading.answer)).unwrap_or(&all[0]);
                return Ok(self.with_provenance_but_index(render(&chosen.answer).header(INDEX, index), &mode, chosen));
            }
            let changes = select_all(all.iter_mut().map(|(_, following)| following.next().boxed()));
            if wait.until(&self.stop, changes).await.map(|(changed, ..)| changed).transpose()?.is_none() {
                seen = 0;
            }
        }
    }
}
