//! Intentions, as RBAC filters. Listeners only name them, so no change of intentions drains one.

pub(super) mod connections;
mod logic;
pub(super) mod requests;
#[cfg(test)]
mod tests;
