//! Counts the replies.

use legation_host::metrics::{Counter, Samples};

/// By their numbers. The last stands for every higher one.
const CODES: [&str; 7] = ["noerror", "formerr", "servfail", "nxdomain", "notimp", "refused", "other"];
/// The byte of the header whose low half is the code.
const CODE_BYTE: usize = 3;

static REPLIES: [Counter; CODES.len()] = [const { Counter::new() }; CODES.len()];

pub(super) fn count(reply: &[u8]) {
    let code = reply.get(CODE_BYTE).map_or(usize::MAX, |byte| (byte & 0x0f).into());
    REPLIES[code.min(CODES.len() - 1)].add(1);
}

pub(crate) fn measure(samples: &mut Samples) {
    let replies = CODES.into_iter().zip(REPLIES.iter().map(Counter::get));
    samples.add_each("legation.dns.responses_total", "Replies to DNS queries, by their code.", "rcode", replies);
}
