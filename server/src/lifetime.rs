//! How long something that runs out has left.

/// Warnings start in the last quarter of a life, and no earlier than this before its end.
const LONGEST_NOTICE_SECONDS: i64 = 30 * 24 * 3600;

/// When something was made, and when it ends.
#[derive(Debug)]
pub(crate) struct Lifetime {
    /// Names it in a warning, so it holds no secret.
    pub(crate) what: String,
    pub(crate) start_unix: i64,
    pub(crate) end_unix: i64,
}

impl Lifetime {
    pub(crate) fn seconds_left(&self, now: i64) -> u64 {
        (self.end_unix - now).try_into().unwrap_or_default()
    }

    pub(crate) fn is_near_end(&self, now: i64) -> bool {
        self.end_unix - now <= LONGEST_NOTICE_SECONDS.min((self.end_unix - self.start_unix) / 4)
    }
}
