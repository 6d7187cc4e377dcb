//! A progress bar, which is drawn only on a terminal.

use std::{
    io::{self, IsTerminal, Write},
    time::{Duration, Instant},
};

const WIDTH: usize = 24;
const BETWEEN_DRAWINGS: Duration = Duration::from_millis(100);
const CLEAR_LINE: &str = "\x1b[K";

/// It is erased when it is dropped.
pub(super) struct Progress {
    label: String,
    done: usize,
    total: usize,
    /// When it was last drawn, if it is drawn at all.
    drawn: Option<Instant>,
}

impl Progress {
    pub(super) fn new(label: String, total: usize) -> Self {
        let mut progress = Self { label, done: 0, total, drawn: None };
        if total > 0 && io::stderr().is_terminal() {
            progress.draw();
        }
        progress
    }

    pub(super) fn advance(&mut self, steps: usize) {
        self.done = self.total.min(self.done + steps);
        if self.drawn.is_some_and(|drawn| self.done == self.total || drawn.elapsed() >= BETWEEN_DRAWINGS) {
            self.draw();
        }
    }

    fn draw(&mut self) {
        let filled = "#".repeat(WIDTH * self.done / self.total);
        show(&format!("[{filled:<WIDTH$}] {}/{} {}", self.done, self.total, self.label));
        self.drawn = Some(Instant::now());
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.drawn.is_some() {
            show("");
        }
    }
}

fn show(line: &str) {
    // The import goes on if no one is watching.
    let _ = io::stderr().write_all(format!("{CLEAR_LINE}{line}\r").as_bytes());
}
