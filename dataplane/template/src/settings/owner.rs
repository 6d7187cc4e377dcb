//! Users and groups, by number or by their names in `/etc`.

use std::fs;

pub(super) fn user(name: &str) -> Result<u32, String> {
    id_in("/etc/passwd", name)
}

pub(super) fn group(name: &str) -> Result<u32, String> {
    id_in("/etc/group", name)
}

fn id_in(table: &str, name: &str) -> Result<u32, String> {
    let listed = || {
        let text = fs::read_to_string(table).ok()?;
        text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.split(':').nth(1)?.parse().ok())
    };
    name.parse().ok().or_else(listed).ok_or_else(|| format!("{name:?} is not in {table}: give its number"))
}
