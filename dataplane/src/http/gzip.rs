//! Compression, for clients that ask for it.

use std::io::Write;

use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use http::{HeaderMap, header::ACCEPT_ENCODING};

/// Anything smaller fits in one packet as it is.
pub(super) const MIN_BYTES: usize = 1400;
/// Anything larger would hold up a worker's other requests for milliseconds.
const INLINE_BYTES: usize = 256 * 1024;

/// Whether `Accept-Encoding` allows gzip, by name or else by `*`.
pub(super) fn is_accepted(headers: &HeaderMap) -> bool {
    let verdict_on = |wanted: &str| {
        let values = headers.get_all(ACCEPT_ENCODING).into_iter().filter_map(|value| value.to_str().ok());
        values.flat_map(|value| value.split(',')).find_map(|choice| {
            let (coding, weight) = choice.split_once(';').unwrap_or((choice, ""));
            let is_zero = weight.split_once('=').is_some_and(|(_, weight)| weight.trim().parse() == Ok(0.0));
            coding.trim().eq_ignore_ascii_case(wanted).then_some(!is_zero)
        })
    };
    verdict_on("gzip").or_else(|| verdict_on("*")).unwrap_or(false)
}

/// The fastest level, as most clients are on the same machine.
pub(super) async fn compress(plain: Bytes) -> Option<Bytes> {
    let is_small = plain.len() <= INLINE_BYTES;
    let compress = move || {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&plain).and_then(|()| encoder.finish()).ok().map(Bytes::from)
    };
    if is_small { compress() } else { tokio::task::spawn_blocking(compress).await.ok()? }
}

#[cfg(test)]
mod tests {
    use std::io::read_to_string;

    use flate2::read::GzDecoder;
    use http::HeaderValue;

    use super::*;

    #[test]
    fn gzip_is_sent_only_to_clients_that_allow_it() {
        let accepts = |text| is_accepted(&HeaderMap::from_iter([(ACCEPT_ENCODING, HeaderValue::from_static(text))]));
        assert_eq!(["gzip, compressed", "br,GZIP ; q=0.5", "*"].map(accepts), [true; 3]);
        assert_eq!(["", "identity", "gzip;q=0", "*, gzip; q=0.000", "not-gzip"].map(accepts), [false; 5]);
    }

    #[tokio::test]
    async fn a_body_of_any_size_survives() {
        for plain in ["ab".repeat(MIN_BYTES), "ab".repeat(INLINE_BYTES)] {
            let compressed = compress(plain.clone().into()).await.unwrap();
            assert_eq!(read_to_string(GzDecoder::new(&compressed[..])).unwrap(), plain);
        }
    }
}
