//! Prepared queries as a type of resource.

use prost::Message;

use crate::{PreparedQuery, Problems, ResourceType, limits::PREPARED_QUERY_BYTES};

impl ResourceType for PreparedQuery {
    const TYPE_NAME: &'static str = "discovery.v1.PreparedQuery";

    fn validate(&self, _: &str, problems: &mut Problems) {
        problems.name("the query's service", &self.service);
        problems.require(self.encoded_len() <= PREPARED_QUERY_BYTES, || {
            format!("the query is over {PREPARED_QUERY_BYTES} bytes")
        });
    }
}
