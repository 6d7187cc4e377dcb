//! Generates the types' messages, on top of those that `legation-proto` has, and their descriptors.

use std::{env, fs, path::Path};

const FILES: &[&str] = &[
    "legation/acl/v1/acl.proto",
    "legation/acl/v1/login.proto",
    "legation/catalog/v2/catalog.proto",
    "legation/discovery/v1/prepared.proto",
    "legation/federation/v1/federation.proto",
    "legation/link/v1/link.proto",
    "legation/mesh/v1/defaults.proto",
    "legation/mesh/v1/exports.proto",
    "legation/mesh/v1/gateways.proto",
    "legation/mesh/v1/intentions.proto",
    "legation/mesh/v1/jwt.proto",
    "legation/mesh/v1/routing.proto",
    "legation/peering/v1/peering.proto",
    "legation/tenancy/v1/tenancy.proto",
];

/// Messages that hold a secret, whose `Debug` is written by hand.
const SECRET: &[&str] = &[
    ".legation.acl.v1.KubernetesConfig",
    ".legation.acl.v1.OidcConfig",
    ".legation.acl.v1.Token",
    ".legation.discovery.v1.PreparedQuery",
    ".legation.mesh.v1.BoundCertificate",
    ".legation.mesh.v1.InlineCertificate",
    ".legation.peering.v1.Peering",
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo:rerun-if-changed=legation");
    println!("cargo:rerun-if-changed=../legation");
    let mut compiler = protox::Compiler::new([".", ".."])?;
    compiler.include_imports(true).open_files(FILES)?;
    fs::write(Path::new(&env::var("OUT_DIR")?).join("descriptors.bin"), compiler.encode_file_descriptor_set())?;
    // Ordered maps make every encoding deterministic, so equal values have equal bytes.
    let builder = tonic_prost_build::configure().bytes(".").btree_map(".").skip_debug(SECRET);
    Ok(builder.extern_path(".legation.v1", "::legation_proto").compile_fds(protox::compile(FILES, [".", ".."])?)?)
}
