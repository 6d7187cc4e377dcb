//! Tells apart clusters that share a key, and a recovered cluster from the one that it replaces.

pub(crate) use crate::wire::pb::History;

/// How a peer's history stands to this server's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kinship {
    /// They are the same, or one of the two servers is blank.
    Compatible,
    /// The peer's was recovered from this one.
    Newer,
    /// This one was recovered from the peer's.
    Older,
    /// They were founded apart, or recovered apart.
    Foreign,
}

impl History {
    pub(crate) fn found() -> Self {
        let id = rand::random();
        Self { id, origin: id, recoveries: 0 }
    }

    pub(crate) fn recovered(self) -> Self {
        Self { id: rand::random(), recoveries: self.recoveries.saturating_add(1), ..self }
    }
}

impl Kinship {
    pub(crate) fn of(peer: Option<History>, own: Option<History>) -> Self {
        let Some((peer, own)) = peer.zip(own).filter(|(peer, own)| peer.id != own.id) else {
            return Self::Compatible;
        };
        match (peer.origin == own.origin, peer.recoveries.cmp(&own.recoveries)) {
            (true, std::cmp::Ordering::Greater) => Self::Newer,
            (true, std::cmp::Ordering::Less) => Self::Older,
            _ => Self::Foreign,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blank_server_is_compatible_with_any_history() {
        assert_eq!(Kinship::of(None, Some(History::found())), Kinship::Compatible);
        assert_eq!(Kinship::of(Some(History::found()), None), Kinship::Compatible);
    }

    #[test]
    fn a_recovery_supersedes_its_own_ancestors_and_nothing_else() {
        let old = History::found();
        let (new, rival) = (old.recovered(), old.recovered());
        assert_eq!(Kinship::of(Some(old), Some(old)), Kinship::Compatible);
        assert_eq!(Kinship::of(Some(new.recovered()), Some(old)), Kinship::Newer);
        assert_eq!(Kinship::of(Some(old), Some(new)), Kinship::Older);
        assert_eq!(Kinship::of(Some(rival), Some(new)), Kinship::Foreign);
        assert_eq!(Kinship::of(Some(new), Some(History::found())), Kinship::Foreign);
    }
}
