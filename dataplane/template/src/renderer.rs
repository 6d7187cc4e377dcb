//! The engine's end of the worker.

use std::{io, process::Stdio};

use legation_host::linux;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, BufWriter},
    process::{Child, ChildStdin, ChildStdout, Command},
    time::timeout,
};

use crate::{
    limits::{RENDERING_TIME, WORKER_BYTES},
    protocol::{Job, LENGTHS_BYTES, Order, Report, frame_start, lengths},
    source::{Reading, Source},
    worker,
};

/// What a pipe holds.
const BUFFER_BYTES: usize = 64 * 1024;

pub(crate) struct Renderer {
    process: Child,
    orders: BufWriter<ChildStdin>,
    reports: ChildStdout,
}

impl Renderer {
    /// The worker lives no longer than the thread that calls this.
    pub(crate) fn start() -> io::Result<Self> {
        let mut command = Command::new(linux::OWN_EXECUTABLE);
        command.arg0("dataplane").args([worker::COMMAND, &std::process::id().to_string()]);
        // A panic's message could show a secret, and Ctrl-C is for the dataplane to act on.
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).process_group(0).kill_on_drop(true);
        let mut process = command.spawn()?;
        let (orders, reports) = process.stdin.take().zip(process.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Self { process, orders: BufWriter::with_capacity(BUFFER_BYTES, orders), reports })
    }

    /// With no reading, the worker forgets the source. A worker that has ended shows at the next rendering.
    pub(crate) async fn tell(&mut self, source: Source, reading: Option<Reading>) {
        let (order, body) = match reading {
            Some(Reading::Found(body)) => (Order::Found(source), Some(body)),
            Some(Reading::Absent) => (Order::Absent(source), None),
            Some(Reading::Failed(cause)) => (Order::Failed(source, cause), None),
            None => (Order::Forget(source), None),
        };
        let _ = self.send(&order, &body.unwrap_or_default()).await;
    }

    /// After an error, this worker is of no more use.
    pub(crate) async fn render(&mut self, job: Job, remembered: &str) -> Result<(Report, Vec<u8>), String> {
        match timeout(RENDERING_TIME, self.exchange(job, remembered)).await {
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(_)) => {
                let _ = self.process.start_kill();
                let end = self.process.wait().await.map_or_else(|error| error.to_string(), |status| status.to_string());
                Err(format!(
                    "the rendering was cut short ({end}): a value may hold itself, be nested too deep, or take over {} GiB",
                    WORKER_BYTES >> 30
                ))
            }
            Err(_) => Err(format!("the rendering took longer than the limit of {RENDERING_TIME:?}")),
        }
    }

    async fn exchange(&mut self, job: Job, remembered: &str) -> io::Result<(Report, Vec<u8>)> {
        self.send(&Order::Render(job), remembered.as_bytes()).await?;
        self.orders.flush().await?;
        let mut start = [0; LENGTHS_BYTES];
        self.reports.read_exact(&mut start).await?;
        let [mut head, mut body] = lengths(start).map(|length| vec![0; length]);
        self.reports.read_exact(&mut head).await?;
        self.reports.read_exact(&mut body).await?;
        Ok((serde_json::from_slice(&head)?, body))
    }

    async fn send(&mut self, order: &Order, body: &[u8]) -> io::Result<()> {
        self.orders.write_all(&frame_start(order, body)?).await?;
        self.orders.write_all(body).await
    }
}
