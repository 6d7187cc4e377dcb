//! The one way that routes change the cluster.

use legation_proto::{Change, Op, Outcome, RefusalCode, names, op::Kind};

use super::{
    error::{Error, Result},
    reply::Reply,
    request::Request,
};

impl Request {
    /// Sends a change. The outcome has the store's refusals, and all that the client should be warned of.
    pub(super) async fn submit(&self, change: Change) -> Result<Outcome> {
        let error = if change.is_read_only() { Error::from } else { Error::of_change };
        let own_node = &self.context.local.node().name;
        let is_undone = change.ops.iter().filter_map(changed_node).any(|node| names::same(node, own_node));

        let mut outcome = self.uplink().await?.write(change).await.map_err(error)?;
        if let Some(refusal) = outcome.refusals.iter().find(|refusal| refusal.code() == RefusalCode::Unavailable) {
            return Err(error(refusal.clone()));
        }
        // The servers warn of this for other nodes, but cannot tell it from this node's own anti-entropy.
        if is_undone {
            let warning = format!(
                "the node {own_node:?} is this dataplane, whose anti-entropy will undo this: use the agent API"
            );
            outcome.warnings.push(warning);
        }
        outcome.warnings.extend_from_slice(&self.body.warnings);
        Ok(outcome)
    }

    /// Applies a change, or fails.
    pub(super) async fn commit(&self, change: Change) -> Result<Outcome> {
        self.submit(change).await?.accepted().map_err(|refusal| match refusal.into() {
            // A 404 would say that the route is missing, where it is something that the body names.
            Error::NotFound(message) => Error::Invalid(message),
            error => error,
        })
    }

    /// Applies a change, and answers `true`.
    pub(super) async fn confirm(&self, ops: impl IntoIterator<Item = Op>) -> Result<Reply> {
        let change = Change::new(ops);
        Ok(Reply::json(&true).warnings(self.commit(change).await?.warnings))
    }

    /// Tries an operation that has a condition, and answers whether that held.
    pub(super) async fn attempt(&self, op: Op) -> Result<Reply> {
        match self.confirm([op]).await {
            Err(Error::Conflict(_)) => Ok(Reply::json(&false)),
            result => result,
        }
    }
}

fn changed_node(op: &Op) -> Option<&str> {
    match op.kind.as_ref().filter(|_| !op.is_read_only())? {
        Kind::Node(op) => Some(&op.node.as_ref()?.name),
        Kind::Service(op) => Some(&op.service.as_ref()?.node),
        Kind::Check(op) => Some(&op.check.as_ref()?.node),
        _ => None,
    }
}
