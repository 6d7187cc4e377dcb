//! `service-splitter`.

use std::collections::BTreeSet;

use legation_proto::{Access, Problems, Refusal, Resource, ResourceType, Resources, Scope, acl::Authorizer};

use super::{Link, Stage, Steering, fields};
use crate::mesh::{ServiceSplitter, Split, service_id::ServiceId};

const MAX_SPLITS: usize = 256;
const PERCENTAGES: std::ops::RangeInclusive<f64> = 0.0..=100.0;

/// All calls, in hundredths of a percent.
pub(crate) const WHOLE: u32 = 10_000;

impl ResourceType for ServiceSplitter {
    const TYPE_NAME: &'static str = "mesh.v1.ServiceSplitter";
    const SCOPE: Scope = Scope::Namespace;
    const REPLICATED: bool = true;

    fn mutate(&mut self) {
        for split in self.splits.iter_mut().filter(|split| PERCENTAGES.contains(&split.weight)) {
            split.weight = f64::from(hundredths(split.weight)) / 100.0;
        }
    }

    fn validate(&self, name: &str, problems: &mut Problems) {
        fields::service_name("Name", name, problems);
        if !fields::at_most("Splits", self.splits.len(), MAX_SPLITS, problems) {
            return;
        }
        for (number, split) in self.splits.iter().enumerate() {
            let at = format!("Splits[{number}]");
            problems.require(PERCENTAGES.contains(&split.weight), || format!("{at}.Weight must be from 0 to 100"));
            fields::reference(&at, [&split.service, &split.service_subset, &split.namespace], problems);
            fields::header_changes(&at, [&split.request_headers, &split.response_headers], problems);
        }
        let total: u32 = self.splits.iter().map(|split| hundredths(split.weight)).sum();
        problems.require(total == WHOLE, || {
            format!("the weights of Splits must add up to 100, and not to {}", f64::from(total) / 100.0)
        });
    }

    fn authorize(resource: &Resource, data: Option<&Self>, access: Access, caller: &Authorizer) -> Result<(), Refusal> {
        super::authorize(resource, data, access, caller)
    }

    fn prepare(&mut self, resource: &mut Resource, _: Option<&Self>, _: &dyn Resources) -> Result<(), Refusal> {
        let (own, mut seen) = (ServiceId::of(resource), BTreeSet::new());
        for (number, Split { service, service_subset, namespace, .. }) in self.splits.iter().enumerate() {
            if !seen.insert((own.naming(service, namespace), service_subset)) {
                return Err(Refusal::invalid(format!("Splits[{number}] goes where an earlier split does")));
            }
        }
        super::prepare(self, resource)
    }
}

impl Steering for ServiceSplitter {
    fn links(&self) -> Vec<Link<'_>> {
        Vec::from_iter(self.splits.iter().map(|Split { service, service_subset, namespace, partition, .. }| Link {
            service,
            namespace,
            partition,
            stage: Stage::of_call_to(service_subset),
        }))
    }
}

/// A percentage, to the nearest hundredth that there is.
pub(crate) fn hundredths(percent: f64) -> u32 {
    ((percent * 100.0).round() as u32).min(WHOLE)
}
