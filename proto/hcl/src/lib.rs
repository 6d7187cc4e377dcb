//! Reads HCL1 and JSON into one tree, and decodes it with every fault listed by line.
//!
//! [`load`], [`parse`] and [`parse_json`] give a [`Value`]. [`decode`] turns that into any type that implements
//! [`Decode`], so a config file and a request body share one set of rules:
//!
//! ```text
//! impl Decode for Listener {
//!     fn decode(input: &Input) -> Option<Self> {
//!         input.fields(|fields| {
//!             fields.refuse("tls", "listeners are plain text");
//!             Self { name: fields.required("name"), port: fields.optional(["port", "bind_port"]).unwrap_or(80) }
//!         })
//!     }
//! }
//! ```

mod decode;
mod duration;
mod fault;
mod load;
mod syntax;
mod value;

pub use decode::{Decode, Decoded, Fields, Input, Key, Located, decode, decode_all_with, decode_with};
pub use duration::{DurationError, format_duration, parse_duration};
pub use fault::{Fault, Faults, MAX_FAULTS, Position};
pub use load::{load, load_readable};
pub use syntax::{
    MAX_BYTES, MAX_DEPTH, MAX_VALUES, parse, parse_documents, parse_export, parse_json, parse_yaml, to_text,
};
pub use value::{Entry, Kind, Value};
