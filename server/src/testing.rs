//! What the unit tests share.

use std::time::SystemTime;

use legation_proto::command::Kind;
use legation_store::{Store, Touched};

use crate::{ca, stamps::command};

/// A store of `dc1` that has its CA, and nothing else.
pub(crate) fn founded_store() -> Store {
    let mut store = Store::default();
    let founding = command(Kind::Initialize(ca::found("dc1", SystemTime::now()).unwrap()));
    store.apply(1, founding, &mut Touched::default()).unwrap();
    store
}
