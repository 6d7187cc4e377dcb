//! `server recover`.

use std::path::PathBuf;

use legation_consensus::{OnDamage, RecoverError, Recovery};
use legation_host::{DataDir, DataDirError};
use legation_proto::command::Kind;
use prost::Message;

use crate::stamps::{command, new_epoch};

#[derive(clap::Args)]
pub(super) struct Flags {
    /// The stopped server's data directory. Its old files are kept aside
    #[arg(long, value_name = "DIR")]
    data_dir: PathBuf,
    /// Go on even if the log is damaged, and drop every entry from the damage on
    #[arg(long)]
    accept_data_loss: bool,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error(transparent)]
    DataDir(#[from] DataDirError),
    #[error("{0}. Recover from another server if you can, or else add --accept-data-loss")]
    WouldDrop(RecoverError),
    #[error(transparent)]
    Other(RecoverError),
}

pub(super) fn recover(flags: &Flags) -> Result<Recovery, Error> {
    // Locking would make the folder of a mistyped path.
    let _lock = flags.data_dir.exists().then(|| DataDir::open(&flags.data_dir)).transpose()?;
    let on_damage = if flags.accept_data_loss { OnDamage::DropEntries } else { OnDamage::Refuse };
    // Dataplanes may have seen entries that are now lost, so none of their views may pass for current.
    let new_history = command(Kind::Recovered(new_epoch())).encode_to_vec().into();
    legation_consensus::recover(&flags.data_dir, on_damage, new_history).map_err(|error| match error {
        RecoverError::WouldDrop(_) => Error::WouldDrop(error),
        _ => Error::Other(error),
    })
}
