//! Generates the messages that are stored on disk.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo:rerun-if-changed=stored.proto");
    let builder = tonic_prost_build::configure().btree_map(".").extern_path(".legation.v1", "::legation_proto");
    Ok(builder.compile_fds(protox::compile(["stored.proto"], [".", "../../proto"])?)?)
}
