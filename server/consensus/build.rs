//! Compiles the protocol among servers, without `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let descriptors = protox::compile(["consensus.proto"], ["proto", "../../proto"])?;
    tonic_prost_build::configure()
        .extern_path(".legation.v1", "::legation_proto")
        .bytes(".")
        .btree_map(".")
        .build_transport(false)
        .compile_fds(descriptors)?;
    Ok(())
}
