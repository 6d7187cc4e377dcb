//! Sharing many items out among messages of a bounded size.

use prost::Message;

pub(crate) struct Batches<T> {
    list: Vec<T>,
    limit: usize,
    last_bytes: usize,
}

impl<T: Default> Batches<T> {
    /// Each has items of at most this many bytes, or else just one.
    pub(crate) fn of(limit: usize) -> Self {
        Self { list: Vec::new(), limit, last_bytes: 0 }
    }

    /// The one that an item should go into.
    pub(crate) fn with_room_for(&mut self, item: &impl Message) -> &mut T {
        self.last_bytes += item.encoded_len();
        if self.list.is_empty() || self.last_bytes > self.limit {
            self.last_bytes = item.encoded_len();
            self.list.push(T::default());
        }
        let last = self.list.len() - 1;
        &mut self.list[last]
    }

    pub(crate) fn into_list(self) -> Vec<T> {
        self.list
    }
}
