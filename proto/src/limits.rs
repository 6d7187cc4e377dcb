//! Sizes that both ends of the link enforce.

/// A KV value, in bytes.
pub const VALUE_BYTES: usize = 512 * 1024;
/// A KV key, in bytes.
pub const KEY_BYTES: usize = 8 * 1024;
/// An encoded [`Change`](crate::Change), and so a log entry, in bytes.
pub const CHANGE_BYTES: usize = 1024 * 1024;
/// The encoded results of one change, in bytes.
pub const RESULT_BYTES: usize = 8 * 1024 * 1024;
/// Any name or id, in bytes.
pub const NAME_BYTES: usize = 1024;
/// The pairs in a metadata map.
pub const META_PAIRS: usize = 64;
/// A metadata key, in bytes.
pub const META_KEY_BYTES: usize = 128;
/// A metadata value, in bytes.
pub const META_VALUE_BYTES: usize = 512;
/// The nesting of a proxy's free-form configuration, well inside what protobuf will decode.
pub const CONFIG_DEPTH: usize = 16;
/// An event's payload, in bytes.
pub const EVENT_PAYLOAD_BYTES: usize = 9 * 1024;
/// The events that are kept.
pub const EVENTS_KEPT: usize = 256;
/// The entries that the timeline keeps.
pub const TIMELINE_ENTRIES: usize = 4096;
/// Those entries together, encoded, in bytes.
pub const TIMELINE_BYTES: usize = 1024 * 1024;
/// What one of them keeps of a check's output, in bytes.
pub const TIMELINE_OUTPUT_BYTES: usize = 1024;
/// An encoded prepared query, in bytes.
pub const PREPARED_QUERY_BYTES: usize = 32 * 1024;
/// The calls, fetches and barriers that one dataplane may have unanswered.
pub const CALLS_PER_LINK: usize = 4096;
/// The views that one dataplane may hold.
pub const VIEWS_PER_LINK: usize = 32 * 1024;
/// A chunk of a snapshot or an archive, in bytes, so that a large one delays no reply for long. A row is never split.
pub const CHUNK_BYTES: usize = 64 * 1024;
/// The owners above a resource.
pub const OWNER_DEPTH: usize = 8;
/// The entries of a resource's status.
pub const STATUS_KEYS: usize = 16;
/// One encoded entry of a resource's status, in bytes.
pub const STATUS_BYTES: usize = 32 * 1024;
