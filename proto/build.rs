//! Generates the messages and services, with a compiler written in Rust so that no `protoc` is needed.

const FILES: [&str; 4] = [
    "legation/v1/command.proto",
    "legation/v1/federation.proto",
    "legation/v1/feed.proto",
    "legation/v1/presence.proto",
];

/// Messages that are keys of ordered maps.
const ORDERED: &[&str] = &["Tenancy", "Query", "All", "InstancesQuery", "ResourceQuery", "Bearer", "Pattern"];

/// Large or rare fields, which would otherwise set the size of every row, operation or service.
const BOXED: &[&str] = &[
    "Service.proxy",
    "Service.provenance",
    "Row.kind.gateway_service",
    "Command.kind.import",
    "Call.kind.peering",
    "Check.definition",
    "Credential.tenancy",
    "Bearer.tenancy",
    "Row.kind.node",
    "Row.kind.service",
    "Row.kind.check",
    "Row.kind.instance",
    "Row.kind.session",
    "Row.kind.resource",
    "Row.kind.membership",
    "Row.kind.event",
    "Row.kind.transition",
    "Row.kind.permissions",
    "Command.kind.set_ca",
    "CaRequest.change",
    "Op.kind.node",
    "Op.kind.service",
    "Op.kind.check",
    "Op.kind.resource",
    "Op.kind.join",
    "Op.kind.leave",
    "Op.kind.fire",
    "Call.kind.login",
    "Call.kind.oidc_url",
    "Reply.kind.login",
    "Call.kind.canvass",
    "Call.kind.rehearse",
    "Reply.kind.rehearsal",
];

/// Messages that hold a secret, whose `Debug` is written by hand.
const SECRET: &[&str] = &[
    ".legation.v1.Authority",
    ".legation.v1.CaChange",
    ".legation.v1.Initialize",
    ".legation.v1.RestoreChunk",
    ".legation.v1.Credential",
    ".legation.v1.LoginRequest",
    ".legation.v1.LoginReply",
    ".legation.v1.OidcUrlRequest",
    ".legation.v1.OidcCallback",
    ".legation.v1.PeerProof",
    ".legation.v1.PeeringToken",
    ".legation.v1.PeeringRequest",
    ".legation.v1.PeeringReply",
    ".legation.v1.Replicate",
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo:rerun-if-changed=legation");
    // Ordered maps make every encoding deterministic, so equal values have equal bytes.
    let mut builder =
        tonic_prost_build::configure().build_transport(false).bytes(".").btree_map(".").skip_debug(SECRET);
    builder = builder.codec_path("crate::codec::Lean");
    for message in ORDERED {
        builder = builder.type_attribute(format!(".legation.v1.{message}"), "#[derive(PartialOrd, Ord)]");
    }
    for field in BOXED {
        builder = builder.boxed(format!(".legation.v1.{field}"));
    }
    Ok(builder.compile_fds(protox::compile(FILES, ["."])?)?)
}
