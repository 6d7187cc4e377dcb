//! Rendering and the children, side by side.

use std::{future::pending, sync::Arc};

use legation_host::Condition;
use rustix::process::Signal;

use crate::{
    children::{Children, Launcher},
    engine::Engine,
    error::Error,
    settings::{Config, Mode},
    watch::Api,
};

/// A process's templates and its children.
pub struct Templates {
    engine: Engine,
    children: Children,
}

impl Templates {
    /// Nothing is read before [`Self::run`]. The condition is met once every file is up to date.
    pub fn new(mut config: Config, mode: Mode, api: Arc<dyn Api>, launcher: Launcher, rendered: Condition) -> Self {
        let children = if mode == Mode::DryRun { Vec::new() } else { std::mem::take(&mut config.children) };
        Self { engine: Engine::new(config, mode, api, rendered), children: Children::new(children, launcher) }
    }

    /// Runs until a child ends or, with none, until a single rendering is done, and gives the code to exit with.
    ///
    /// Call it once, on a thread that lasts as long as the process. Dropping it ends rendering, and spares the children.
    /// The `kept` signals have a meaning for this process, and are not passed on.
    pub async fn run(&mut self, kept: &[Signal]) -> Result<u8, Error> {
        let (progress, has_children) = (self.engine.progress(), !self.children.are_none());
        let rendering = async {
            self.engine.run().await?;
            if has_children { pending().await } else { Ok(0) }
        };
        tokio::select! {
            ended = rendering => ended,
            code = self.children.supervise(progress, kept) => Ok(code?),
        }
    }

    /// Lets the files and commands that are under way finish, and stops the children.
    pub async fn stop(mut self) {
        self.engine.finish().await;
        self.children.stop().await;
    }
}
