//! The dataplane's end of the feed, and the views that it keeps.
//!
//! HTTP, DNS and the mesh all read through one [`Uplink`], and keep no cache of their own. Inside it is a [`Session`],
//! which is pure, and a task that carries the session's frames to whichever server is best.

mod answer;
mod backoff;
mod backup;
mod calls;
mod doors;
mod dormant;
mod driver;
mod enrolment;
mod error;
mod hub;
mod identity;
mod inbox;
mod lingering;
mod login;
mod permit;
mod question;
mod reads;
mod renewal;
mod rollout;
mod saved;
mod search;
mod session;
mod status;
mod tokens;
mod uplink;
mod view;

pub use answer::{Answer, Entry};
pub use enrolment::{Enrolment, FileError, Login, PinSource};
pub use error::{LinkError, OpenError};
pub use identity::has_identity;
pub use permit::Permit;
pub use question::{Asker, Question};
pub use reads::{Consistency, Reading, Watch};
pub use session::{Event, Session, Trouble};
pub use status::Status;
pub use tokens::{Slot, Slots, Tokens};
pub use uplink::{Config, Uplink};
pub use view::View;
