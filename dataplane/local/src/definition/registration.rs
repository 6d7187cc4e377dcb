//! One service, with its checks and its token.

use legation_hcl::Input;
use legation_proto::{Credential, Service, Tenancy, Validate};
use prost::Message;

use super::CheckDefinition;
use crate::limits::DEFINITION_BYTES;

/// One service and the checks that come with it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Registration {
    pub(crate) service: Service,
    pub(crate) checks: Vec<CheckDefinition>,
    pub(crate) token: Option<Credential>,
}

impl Registration {
    /// Gives the checks Consul's ids and names, where they have none of their own.
    pub(super) fn name_checks(&mut self) {
        let Service { id, name, .. } = &self.service;
        let is_alone = self.checks.len() == 1;
        for (check, number) in self.checks.iter_mut().zip(1..) {
            check.service_id = id.clone();
            if check.id.is_empty() {
                check.id = if is_alone { format!("service:{id}") } else { format!("service:{id}:{number}") };
            }
            if check.name.is_empty() {
                check.name = format!("Service '{name}' check");
            }
        }
    }

    /// Whether all that a part of it says of its tenancy is what the service says.
    pub(super) fn has_the_tenancy(&self, written: &Option<Tenancy>) -> bool {
        let own = self.service.tenancy.as_ref();
        Tenancy::canonical(Tenancy::filled(written.as_ref(), own).as_ref()) == Tenancy::canonical(own)
    }

    pub(super) fn verify(&self, input: &Input) -> Option<()> {
        let mut problems = self.service.problems();
        if self.checks.iter().any(|check| !self.has_the_tenancy(&check.tenancy)) {
            problems.push("a check inside a service cannot name another namespace or partition than it does".into());
        }
        problems.extend(self.checks.iter().flat_map(CheckDefinition::problems));
        if self.service.encoded_len() > DEFINITION_BYTES {
            problems.push(format!("the service is over {DEFINITION_BYTES} bytes"));
        }
        problems.iter().for_each(|problem| input.fault(problem));
        problems.is_empty().then_some(())
    }
}
