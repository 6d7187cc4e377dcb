//! Typed access to rows.

use crate::{
    CaRoots, Check, Event, GatewayService, Instance, KvEntry, Membership, Node, Permissions, Resource, Row, Service,
    ServiceSummary, Session, Transition, VirtualIp, row::Kind,
};

/// A message that a [`Row`] can hold.
pub trait RowType: Into<Row> {
    /// The row's value, if it is of this type.
    fn in_row(row: &Row) -> Option<&Self>;
}

macro_rules! row_types {
    ($($name:ident),*) => {$(
        impl From<$name> for Row {
            fn from(value: $name) -> Self {
                Self { kind: Some(Kind::$name(value.into())) }
            }
        }

        impl RowType for $name {
            fn in_row(row: &Row) -> Option<&Self> {
                match &row.kind {
                    Some(Kind::$name(value)) => Some(value),
                    _ => None,
                }
            }
        }
    )*};
}

row_types!(
    Node,
    Service,
    Check,
    Instance,
    ServiceSummary,
    KvEntry,
    Session,
    Resource,
    CaRoots,
    Membership,
    Event,
    Transition,
    VirtualIp,
    GatewayService,
    Permissions
);
