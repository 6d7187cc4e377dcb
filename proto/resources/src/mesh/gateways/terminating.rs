//! `terminating-gateway`.

use std::collections::BTreeSet;

use legation_proto::{Access, Problems, Refusal, Resource, ResourceType, Resources, Scope, acl::Authorizer};

use super::MAX_SERVICES;
use crate::mesh::{
    LinkedService, TerminatingGateway,
    routing::{at_most, service_name},
    service_id::ServiceId,
};

impl ResourceType for TerminatingGateway {
    const TYPE_NAME: &'static str = "mesh.v1.TerminatingGateway";
    const SCOPE: Scope = Scope::Namespace;
    const REPLICATED: bool = true;

    fn validate(&self, name: &str, problems: &mut Problems) {
        service_name("Name", name, problems);
        at_most("Services", self.services.len(), MAX_SERVICES, problems);
        for (number, service) in self.services.iter().take(MAX_SERVICES).enumerate() {
            let (at, LinkedService { ca_file, cert_file, key_file, sni, .. }) =
                (format!("Services[{number}]"), service);
            super::reference(&at, &service.name, &service.namespace, problems);
            for (key, path) in [("CAFile", ca_file), ("CertFile", cert_file), ("KeyFile", key_file)] {
                super::path(&format!("{at}.{key}"), path, problems);
            }
            problems.require(cert_file.is_empty() == key_file.is_empty(), || {
                format!("{at} needs both CertFile and KeyFile, or neither")
            });
            problems.require(!ca_file.is_empty() || cert_file.is_empty() && sni.is_empty(), || {
                format!("{at} needs a CAFile, without which it is not called over TLS")
            });
            problems.require(sni.is_empty() || super::is_hostname(sni), || format!("{at}.SNI must be a hostname"));
        }
    }

    fn authorize(resource: &Resource, _: Option<&Self>, access: Access, caller: &Authorizer) -> Result<(), Refusal> {
        super::authorize(resource, access, caller)
    }

    fn prepare(&mut self, resource: &mut Resource, _: Option<&Self>, _: &dyn Resources) -> Result<(), Refusal> {
        let (home, mut seen) = (ServiceId::of(resource), BTreeSet::new());
        if let Some(twice) = self.services.iter().find(|it| !seen.insert(home.naming(&it.name, &it.namespace))) {
            return Err(Refusal::invalid(format!("the service {:?} is listed twice", twice.name)));
        }
        super::stay_within(resource, self.services.iter().map(|service| &service.partition))
    }
}
