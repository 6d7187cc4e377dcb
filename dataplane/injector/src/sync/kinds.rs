//! The kinds of custom resource. Each is named as the message of its config entry is.

use kube::{api::ApiResource, core::GroupVersionKind};

pub(super) const GROUP: &str = "consul.hashicorp.com";
pub(super) const VERSION: &str = "v1alpha1";

pub(super) struct Kind {
    pub(super) name: &'static str,
    pub(super) plural: &'static str,
    /// The `Kind` of its entry.
    pub(super) entry: &'static str,
    /// Under `legation.mesh.v1`.
    pub(super) message: &'static str,
}

pub(super) static KINDS: [Kind; 12] = [
    Kind::new("ExportedServices", "exportedservices", "exported-services"),
    Kind::new("IngressGateway", "ingressgateways", "ingress-gateway"),
    Kind { message: "JwtProvider", ..Kind::new("JWTProvider", "jwtproviders", "jwt-provider") },
    Kind::new("Mesh", "meshes", "mesh"),
    Kind::new("ProxyDefaults", "proxydefaults", "proxy-defaults"),
    Kind::new("SamenessGroup", "samenessgroups", "sameness-group"),
    Kind::new("ServiceDefaults", "servicedefaults", "service-defaults"),
    Kind::new("ServiceIntentions", "serviceintentions", "service-intentions"),
    Kind::new("ServiceResolver", "serviceresolvers", "service-resolver"),
    Kind::new("ServiceRouter", "servicerouters", "service-router"),
    Kind::new("ServiceSplitter", "servicesplitters", "service-splitter"),
    Kind::new("TerminatingGateway", "terminatinggateways", "terminating-gateway"),
];

impl Kind {
    const fn new(name: &'static str, plural: &'static str, entry: &'static str) -> Self {
        Self { name, plural, entry, message: name }
    }

    pub(super) fn resource(&self) -> ApiResource {
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(GROUP, VERSION, self.name), self.plural)
    }

    /// Whether `spec.destination` names its entry, since no resource can be named `*`.
    pub(super) fn has_destination(&self) -> bool {
        self.name == "ServiceIntentions"
    }
}
