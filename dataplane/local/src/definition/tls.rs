//! How a probe checks its target's certificate.

use legation_hcl::{Fields, Input};
use rustls::pki_types::ServerName;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct TlsOptions {
    /// The name to ask for and to verify, in place of the host.
    pub(crate) server_name: Option<ServerName<'static>>,
    pub(crate) skip_verify: bool,
}

impl TlsOptions {
    pub(super) fn read(fields: &mut Fields) -> Self {
        let server_name = |input: Input| input.accept(ServerName::try_from(input.text()?.to_owned()));
        Self {
            server_name: fields.nonzero("tls_server_name").and_then(server_name),
            skip_verify: fields.or_default("tls_skip_verify"),
        }
    }
}
