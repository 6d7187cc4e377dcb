//! Keeps files rendered from Jinja templates, and the programs that read them told.
//!
//! A rendering names the *sources* that it read. The `engine` starts a `watch` for each, and the `plan`, which is pure,
//! says what to render when. Templates run in a `worker` process that is sent their data: there a template that
//! overflows its stack or its memory ends nothing but its own rendering.

mod children;
mod engine;
mod error;
mod input;
mod install;
mod limits;
mod links;
mod metrics;
mod plan;
mod protocol;
mod renderer;
mod settings;
mod source;
mod templates;
mod watch;
pub mod worker;

pub use children::Launcher;
pub use error::Error;
pub use metrics::measure;
pub use settings::{Config, Mode, TemplateFlags};
pub use templates::Templates;
pub use watch::{Api, ApiReply};
