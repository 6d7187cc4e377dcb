//! The one loop of blocking queries.

use std::time::Duration;

use bytes::Bytes;
use legation_hcl::format_duration;
use tokio::time::sleep;

use super::{Reply, Request};
use crate::{Result, report};

/// How long each query blocks, which bounds how long a dead connection goes unnoticed.
const WAIT: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// Keeps the loop from spinning on something that does not block.
const IDLE_PAUSE: Duration = Duration::from_millis(50);

/// The successive answers to a query.
pub(crate) struct Changes<'a> {
    query: Request<'a>,
    /// How many failures in a row are ridden out, once there has been an answer.
    retries: u32,
    /// Absent when the next read must not block.
    index: Option<u64>,
    answer: Option<Bytes>,
}

impl<'a> Changes<'a> {
    pub(crate) fn new(query: Request<'a>, retries: u32) -> Self {
        Self { query, retries, index: None, answer: None }
    }

    /// The present answer at first, and after that the next one that differs.
    pub(crate) async fn next(&mut self) -> Result<Reply> {
        let earlier = self.answer.clone();
        loop {
            let reply = self.read().await?;
            if self.answer != earlier {
                return Ok(reply);
            }
            sleep(IDLE_PAUSE).await;
        }
    }

    /// The present answer, whether or not it has changed.
    pub(crate) async fn current(&mut self) -> Result<Reply> {
        self.index = None;
        self.read().await
    }

    async fn read(&mut self) -> Result<Reply> {
        let mut failures = 0;
        loop {
            // After a failure the index is dropped, since whatever answers next may count from elsewhere.
            let query = match self.index.take() {
                Some(index) => {
                    self.query.clone().param("index", index).param("wait", format_duration(WAIT)).allowing(WAIT)
                }
                None => self.query.clone(),
            };
            match query.send().await {
                Ok(reply) => {
                    (self.index, self.answer) = (Some(reply.index.max(1)), Some(reply.body.clone()));
                    return Ok(reply);
                }
                Err(error) if self.answer.is_none() || failures == self.retries => return Err(error),
                Err(error) if failures == 0 => report::warn(format_args!("trying again each second: {error}")),
                Err(_) => {}
            }
            failures += 1;
            sleep(RETRY_PAUSE).await;
        }
    }
}
