//! Text as editors save it: UTF-8 or UTF-16, with or without a byte order mark, and with any line ending.

#[derive(Debug, thiserror::Error)]
#[error("this line is not valid {encoding}: save the text as UTF-8")]
pub(super) struct EncodingError {
    pub(super) line: u32,
    encoding: &'static str,
}

impl EncodingError {
    fn after(valid: &str, encoding: &'static str) -> Self {
        Self { line: 1 + with_newlines(valid).matches('\n').count() as u32, encoding }
    }
}

/// Decodes `bytes`, and ends every line with `\n`.
pub(super) fn to_text(bytes: &[u8]) -> Result<String, EncodingError> {
    match bytes {
        [0xEF, 0xBB, 0xBF, rest @ ..] => from_utf8(rest),
        [0xFF, 0xFE, rest @ ..] => from_utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => from_utf16(rest, u16::from_be_bytes),
        // Both syntaxes open with an ASCII character, whose other half is zero in UTF-16.
        [1..=0x7F, 0, ..] => from_utf16(bytes, u16::from_le_bytes),
        [0, 1..=0x7F, ..] => from_utf16(bytes, u16::from_be_bytes),
        _ => from_utf8(bytes),
    }
}

fn from_utf8(bytes: &[u8]) -> Result<String, EncodingError> {
    match bytes.utf8_chunks().next() {
        Some(chunk) if !chunk.invalid().is_empty() => Err(EncodingError::after(chunk.valid(), "UTF-8")),
        chunk => Ok(with_newlines(chunk.map_or("", |chunk| chunk.valid()))),
    }
}

fn from_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, EncodingError> {
    let (pairs, odd_byte) = bytes.as_chunks();
    let mut text = String::new();
    for decoded in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(decoded.map_err(|_| EncodingError::after(&text, "UTF-16"))?);
    }
    if odd_byte.is_empty() { Ok(with_newlines(&text)) } else { Err(EncodingError::after(&text, "UTF-16")) }
}

fn with_newlines(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}
