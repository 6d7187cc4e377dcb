//! The tasks that a dataplane cannot do without.

use std::{collections::HashMap, future::pending, time::Duration};

use tokio::task::{Id, JoinSet};
use tokio_util::sync::CancellationToken;

use super::RunError;

/// How long tasks have to finish their requests and save their state, once told to stop.
const STOP_DEADLINE: Duration = Duration::from_secs(5);

/// Tasks that run until they are told to stop. One that ends sooner is a failure of the whole process.
#[derive(Default)]
pub(super) struct Tasks {
    running: JoinSet<Result<(), RunError>>,
    names: HashMap<Id, &'static str>,
    stop: CancellationToken,
}

impl Tasks {
    pub(super) fn spawn<F>(&mut self, name: &'static str, task: impl FnOnce(CancellationToken) -> F)
    where
        F: Future<Output = Result<(), RunError>> + Send + 'static,
    {
        self.names.insert(self.running.spawn(task(self.stop.clone())).id(), name);
    }

    /// For a task that has nothing to finish, and is simply dropped.
    pub(super) fn spawn_until_stopped<F>(&mut self, name: &'static str, task: F)
    where
        F: Future<Output = Result<(), RunError>> + Send + 'static,
    {
        self.spawn(name, |stop| async move { stop.run_until_cancelled(task).await.unwrap_or(Ok(())) });
    }

    /// Waits for any task to end.
    pub(super) async fn failure(&mut self) -> RunError {
        let id = match self.running.join_next_with_id().await {
            Some(Ok((_, Err(error)))) => return error,
            Some(Ok((id, Ok(())))) => id,
            Some(Err(panic)) => panic.id(),
            None => pending().await,
        };
        RunError::TaskEnded(self.names[&id])
    }

    pub(super) async fn stop(mut self) {
        self.stop.cancel();
        let all_ended = async { while self.running.join_next().await.is_some() {} };
        if tokio::time::timeout(STOP_DEADLINE, all_ended).await.is_err() {
            tracing::warn!("some work did not end within {STOP_DEADLINE:?}, and is cut short");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_task_that_returns_or_panics_is_a_failure_by_name() {
        let mut tasks = Tasks::default();
        tasks.spawn("steady", |_| pending());
        tasks.spawn_until_stopped("brief", async { Ok(()) });
        assert!(matches!(tasks.failure().await, RunError::TaskEnded("brief")));
        tasks.spawn("broken", async |_| panic!("on purpose"));
        assert!(matches!(tasks.failure().await, RunError::TaskEnded("broken")));
    }

    #[tokio::test(start_paused = true)]
    async fn a_stop_waits_for_a_stuck_task_only_until_the_deadline() {
        let mut tasks = Tasks::default();
        tasks.spawn("stuck", |_| pending());
        let began = tokio::time::Instant::now();
        tasks.stop().await;
        assert_eq!(began.elapsed(), STOP_DEADLINE);
    }
}
