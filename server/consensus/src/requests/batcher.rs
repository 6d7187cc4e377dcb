//! Lets the requests that are waiting share one round trip to the leader.

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::sync::{mpsc, oneshot};

use super::Setback;
use crate::limits::BATCH_BYTES;

/// Beyond this many waiting requests, callers try again later. One that waited for a place could be given it while
/// its stalled link does not poll it.
const QUEUE: usize = 4096;

/// Bounds a batch of requests that weigh nothing.
const BATCH_REQUESTS: usize = 4096;

type Job<I, O> = (I, oneshot::Sender<Result<O, Setback>>);

pub(super) struct Batcher<I, O>(mpsc::Sender<Job<I, O>>);

pub(super) struct Worker<I, O> {
    jobs: mpsc::Receiver<Job<I, O>>,
    weigh: fn(&I) -> usize,
}

pub(super) fn batcher<I, O>(weigh: fn(&I) -> usize) -> (Batcher<I, O>, Worker<I, O>) {
    let (sender, jobs) = mpsc::channel(QUEUE);
    (Batcher(sender), Worker { jobs, weigh })
}

impl<I, O> Batcher<I, O> {
    /// The request joins a round that has not begun, which is what makes a shared read barrier sound.
    pub(super) async fn submit(&self, request: I) -> Result<O, Setback> {
        let (answer, answered) = oneshot::channel();
        self.0.try_send((request, answer)).map_err(|_| Setback("too many requests are waiting".into()))?;
        answered.await.map_err(Setback::from_error)?
    }
}

impl<I, O> Worker<I, O> {
    /// Runs up to `width` rounds at once. A round gives one answer for each request, in order.
    pub(super) async fn run<F>(mut self, width: usize, round: impl Fn(Vec<I>) -> F)
    where
        F: Future<Output = Result<Vec<O>, Setback>>,
    {
        let mut rounds = FuturesUnordered::new();
        loop {
            tokio::select! {
                Some(job) = self.jobs.recv(), if rounds.len() < width => {
                    let (requests, askers): (Vec<_>, Vec<_>) = self.gather(job).into_iter().unzip();
                    if !requests.is_empty() {
                        rounds.push(deliver(round(requests), askers));
                    }
                }
                Some(()) = rounds.next() => {}
                else => return,
            }
        }
    }

    fn gather(&mut self, first: Job<I, O>) -> Vec<Job<I, O>> {
        let (mut batch, mut bytes, mut next) = (Vec::new(), 0, Some(first));
        while let Some(job) = next.take() {
            // A write whose caller has given up is better not made.
            if !job.1.is_closed() {
                bytes += (self.weigh)(&job.0);
                batch.push(job);
            }
            if bytes < BATCH_BYTES && batch.len() < BATCH_REQUESTS {
                next = self.jobs.try_recv().ok();
            }
        }
        batch
    }
}

async fn deliver<O>(
    round: impl Future<Output = Result<Vec<O>, Setback>>,
    askers: Vec<oneshot::Sender<Result<O, Setback>>>,
) {
    match round.await {
        Ok(answers) => askers.into_iter().zip(answers).for_each(|(asker, answer)| drop(asker.send(Ok(answer)))),
        Err(setback) => askers.into_iter().for_each(|asker| drop(asker.send(Err(setback.clone())))),
    }
}

#[cfg(test)]
mod tests {
    use std::{cell::Cell, time::Duration};

    use futures_util::future::join_all;
    use tokio::time::sleep;

    use super::*;

    /// Submits each weight after its delay, to rounds that take 10 ms, and returns the round that each was in.
    async fn rounds_of(requests: &[(u64, usize)]) -> Vec<u32> {
        let (batcher, worker) = batcher(|weight: &usize| *weight);
        let begun = Cell::new(0);
        let work = worker.run(1, |batch| {
            let round = begun.replace(begun.get() + 1);
            async move {
                sleep(Duration::from_millis(10)).await;
                Ok(vec![round; batch.len()])
            }
        });
        let ask = requests.iter().map(async |&(delay, weight)| {
            sleep(Duration::from_millis(delay)).await;
            batcher.submit(weight).await.unwrap()
        });
        tokio::select! {
            rounds = join_all(ask) => rounds,
            () = work => unreachable!("the batcher is still there"),
        }
    }

    #[tokio::test(start_paused = true)]
    async fn requests_share_a_round_but_never_one_that_has_begun() {
        assert_eq!(rounds_of(&[(0, 0), (2, 0), (4, 0), (12, 0)]).await, [0, 1, 1, 2]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_batch_closes_once_it_is_heavy() {
        let half = BATCH_BYTES / 2;
        assert_eq!(rounds_of(&[(0, 0), (1, half), (2, half), (3, half)]).await, [0, 1, 1, 2]);
    }
}
