//! Filter expressions about instances, for the subsets of a service.

use legation_proto::Instance;

use super::{HealthInstance, specimen};

/// An expression about an instance, as `/v1/health/service` shows it.
pub(crate) struct InstanceFilter<'a> {
    filter: legation_filter::Filter,
    datacenter: &'a str,
}

impl<'a> InstanceFilter<'a> {
    pub(crate) fn parse(text: &str, datacenter: &'a str) -> Result<Self, legation_filter::Error> {
        Ok(Self { filter: legation_filter::Filter::parse(text, &specimen::health_instance())?, datacenter })
    }

    pub(crate) fn admits(&self, instance: &Instance) -> bool {
        self.filter.admits(&HealthInstance::new(instance, self.datacenter))
    }
}
