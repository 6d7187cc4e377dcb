//! The dataplane's part in the mesh.

mod backoff;
mod leaves;

pub use self::leaves::{Leaf, LeafWatch, Leaves};
