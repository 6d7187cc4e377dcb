//! A program's output, as the engine sends it: frames of either stream, each after a header with its length.

const HEADER_BYTES: usize = 8;

/// The start of what a program wrote to both its streams.
pub(super) struct Output {
    kept: Vec<u8>,
    limit: usize,
    header: Vec<u8>,
    left_in_frame: usize,
}

impl Output {
    pub(super) fn new(limit: usize) -> Self {
        Self { kept: Vec::new(), limit, header: Vec::new(), left_in_frame: 0 }
    }

    /// Takes the next bytes, which may end anywhere.
    pub(super) fn push(&mut self, mut data: &[u8]) {
        while let Some((&byte, rest)) = data.split_first() {
            if self.left_in_frame > 0 {
                let payload;
                (payload, data) = data.split_at(self.left_in_frame.min(data.len()));
                self.left_in_frame -= payload.len();
                self.kept.extend(payload.iter().take(self.limit - self.kept.len()));
            } else {
                data = rest;
                self.header.push(byte);
                if let Ok([_, _, _, _, length @ ..]) = <[u8; HEADER_BYTES]>::try_from(self.header.as_slice()) {
                    self.left_in_frame = u32::from_be_bytes(length) as usize;
                    self.header.clear();
                }
            }
        }
    }

    pub(super) fn into_text(self) -> String {
        String::from_utf8_lossy(&self.kept).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn frames_are_joined_and_cut_however_they_arrive(
            frames in prop::collection::vec("[a-z]{0,20}", 0..6), piece in 1..30usize, limit in 0..80usize,
        ) {
            let frame = |text: &String| [&[1, 0, 0, 0, 0, 0, 0, text.len() as u8], text.as_bytes()].concat();
            let mut output = Output::new(limit);
            Vec::from_iter(frames.iter().flat_map(frame)).chunks(piece).for_each(|data| output.push(data));
            prop_assert_eq!(output.into_text(), String::from_iter(frames.concat().chars().take(limit)));
        }
    }
}
