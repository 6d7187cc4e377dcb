//! The dataplane's end of the feed, and the views that it keeps.
