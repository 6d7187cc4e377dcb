//! Which cluster version each command needs, so that old and new servers can share a log.

use legation_proto::{Command, Op, command, op};
use legation_resources::hooks_of;

/// The highest cluster version that this store supports.
pub const VERSION: u32 = 1;

/// A command that this replica cannot apply as the others would. It must stop rather than diverge.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum UnknownCommand {
    /// The command is of no kind that this server knows.
    #[error("the log holds a command of an unknown kind: upgrade this server")]
    Kind,
    /// The command needs, or raises the cluster to, this version.
    #[error("the log needs cluster version {0}, and this server supports up to {VERSION}: upgrade it")]
    Version(u32),
}

/// The lowest cluster version in which every server understands the command.
pub fn version_needed(kind: &command::Kind) -> u32 {
    use command::Kind::*;
    match kind {
        Change(change) => change.ops.iter().map(version_of_op).max().unwrap_or(1),
        Initialize(_) | FailMembers(_) | ReapMembers(_) | ExpireSessions(_) | Prune(_) | RaiseVersion(_)
        | RestoreChunk(_) | RestoreCommit(_) | Recovered(_) | SetCa(_) | Import(_) => 1,
        Replicate(replicate) => replicate.copies.iter().filter_map(version_of_resource).max().unwrap_or(1),
    }
}

fn version_of_op(op: &Op) -> u32 {
    use op::Kind::*;
    match &op.kind {
        Some(Resource(op)) => op.resource.as_ref().and_then(version_of_resource).unwrap_or(1),
        Some(Kv(_) | Node(_) | Service(_) | Check(_) | Session(_) | Join(_) | Leave(_) | Fire(_)) | None => 1,
    }
}

fn version_of_resource(resource: &legation_proto::Resource) -> Option<u32> {
    hooks_of(&resource.type_name).ok().map(|hooks| hooks.version_needed(resource))
}

/// Takes the kind out of a command, if this replica can apply it.
pub(crate) fn take_known(command: &mut Command) -> Result<command::Kind, UnknownCommand> {
    let version = match command.kind {
        Some(command::Kind::RaiseVersion(raised)) => raised.max(command.version),
        _ => command.version,
    };
    if version > VERSION {
        return Err(UnknownCommand::Version(version));
    }
    command.kind.take().ok_or(UnknownCommand::Kind)
}
