//! Lines and tables, in which users' text can neither drive the terminal nor break a row.

use std::fmt::Display;

use unicode_width::UnicodeWidthStr;

const COLUMN_GAP: usize = 2;

/// Each item on a line of its own.
pub(crate) fn lines(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| escape_line(&item.to_string()) + "\n").collect()
}

/// Rows in aligned columns, under a header unless that is empty. Without rows, there is no header either.
pub(crate) fn table(header: &[&str], rows: impl IntoIterator<Item = impl AsRef<[String]>>) -> String {
    let escape = |cells: &[String]| cells.iter().map(|cell| escape_line(cell)).collect();
    let mut rows: Vec<Vec<String>> = rows.into_iter().map(|row| escape(row.as_ref())).collect();
    if !header.is_empty() && !rows.is_empty() {
        rows.insert(0, header.iter().map(ToString::to_string).collect());
    }
    let width = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.width()).max();
    let widths: Vec<usize> = (0..).map_while(width).collect();

    let mut text = String::new();
    for row in &rows {
        let mut padding = 0;
        for (cell, width) in row.iter().zip(&widths) {
            if !cell.is_empty() {
                text.extend(std::iter::repeat_n(' ', std::mem::take(&mut padding)));
                text.push_str(cell);
            }
            padding += width - cell.width() + COLUMN_GAP;
        }
        text.push('\n');
    }
    text
}

/// A table of names and their values.
pub(crate) fn fields<'a>(fields: impl IntoIterator<Item = (&'a str, &'a dyn Display)>) -> String {
    table(&[], fields.into_iter().map(|(name, value)| [name.to_owned(), value.to_string()]))
}

/// `key=value` for each pair of a map.
pub(crate) fn pairs(map: impl IntoIterator<Item = (impl Display, impl Display)>, separator: &str) -> String {
    map.into_iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(separator)
}

pub(crate) fn escape_line(text: &str) -> String {
    escape(text, &[], |c| c.escape_default().to_string())
}

/// Keeps line breaks and tabs.
pub(crate) fn escape_block(text: &str) -> String {
    escape(text, &['\n', '\t'], |c| c.escape_default().to_string())
}

/// The same JSON, with the controls that its grammar lets through spelt out too.
pub(crate) fn escape_json(json: &str) -> String {
    escape(json, &['\n', '\t'], |c| format!("\\u{:04x}", u32::from(c)))
}

fn escape(text: &str, kept: &[char], spell: fn(char) -> String) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        // Unicode's own line breaks, and the marks that reverse the text after them.
        let is_disruptive = c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if is_disruptive && !kept.contains(&c) { escaped.push_str(&spell(c)) } else { escaped.push(c) }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_by_their_width_on_screen() {
        let rows = [["東京", "", "x"], ["één", "b", ""]].map(|row| row.map(String::from));
        assert_eq!(table(&["N", "Two", "3"], rows), "N     Two  3\n東京       x\néén   b\n");
        assert_eq!(table(&["N"], Vec::<Vec<String>>::new()), "");
    }

    #[test]
    fn users_text_cannot_break_a_row_or_drive_the_terminal() {
        let hostile = "a\n\r\x1b[2J\u{9b}\u{202e}é";
        assert_eq!(table(&[], [[hostile.into()]]), "a\\n\\r\\u{1b}[2J\\u{9b}\\u{202e}é\n");
        assert_eq!(escape_block(hostile), "a\n\\r\\u{1b}[2J\\u{9b}\\u{202e}é");

        let json = escape_json(&serde_json::to_string(hostile).unwrap());
        assert_eq!(json, r#""a\n\r\u001b[2J\u009b\u202eé""#);
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), hostile);
    }
}
