//! The process in which templates run. It reads no file and opens no socket: all its data is sent to it.

mod catalog;
mod document;
mod fault;
mod filters;
mod helpers;
mod outside;
mod pending;
mod rendering;
mod scope;
#[cfg(test)]
mod tests;
mod xml;

use std::{
    io::{self, Read, Write},
    sync::Arc,
};

use legation_host::linux;
use rustix::process::{self, Resource, Rlimit};

use self::rendering::{Rendering, Store};
use crate::{
    limits::WORKER_BYTES,
    protocol::{LENGTHS_BYTES, Order, frame_start, lengths},
    source::Reading,
};

/// The hidden subcommand under which the binary must offer [`serve`].
pub const COMMAND: &str = "render-templates";
/// Below DNS and xDS, yet not starved on a busy machine.
const NICENESS: i32 = 5;

/// Follows the orders on standard input until it closes.
pub fn serve(parent: u32) -> io::Result<()> {
    linux::die_with_parent(parent)?;
    // Each fails only if the process is held to less already. A core would hold secrets.
    let _ = process::setrlimit(Resource::Data, Rlimit { current: Some(WORKER_BYTES), maximum: Some(WORKER_BYTES) });
    let _ = process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    let _ = process::nice(NICENESS);

    let (mut input, mut output, store) = (io::stdin().lock(), io::stdout().lock(), Arc::new(Store::default()));
    loop {
        let mut start = [0; LENGTHS_BYTES];
        match input.read_exact(&mut start) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
            read => read?,
        }
        let [mut head, mut body] = lengths(start).map(|length| vec![0; length]);
        input.read_exact(&mut head)?;
        input.read_exact(&mut body)?;
        match serde_json::from_slice(&head)? {
            Order::Found(source) => store.set(source, Reading::Found(body.into())),
            Order::Absent(source) => store.set(source, Reading::Absent),
            Order::Failed(source, cause) => store.set(source, Reading::Failed(cause)),
            Order::Forget(source) => store.forget(&source),
            Order::Render(job) => {
                let (report, text) = Rendering::run(&store, job, &body);
                output.write_all(&frame_start(&report, text.as_bytes())?)?;
                output.write_all(text.as_bytes())?;
                output.flush()?;
            }
        }
    }
}
