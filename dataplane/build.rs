//! Lays out a release binary's code by its use.
//!
//! Linux maps the 64 KiB around each page that is run, so code that is scattered is resident whether it is used or not.
//! A name that matches nothing does no harm, so a list that is out of date only saves less.

use std::{env, fs, io};

/// The starts of the names of functions that nearly every dataplane runs.
const COMMON: &str = include_str!("common.functions");

/// Parts of the names of what a dataplane may never run, a line for each use. The first match counts.
const BY_USE: &[&str] = &[
    "legation_commands clap_complete saphyr",
    "legation_template minijinja",
    "legation_xds envoy_types legation_dataplane*mesh",
    "prost_reflect prost_types tonic_reflection legation_resource resource_service",
    "legation_dataplane*api",
];

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let variable = |name| env::var(name).unwrap_or_default();
    // Some linkers, such as mold, cannot read the script.
    let is_usual_linker = variable("RUSTC_LINKER").is_empty() && !variable("CARGO_ENCODED_RUSTFLAGS").contains("link");
    if variable("PROFILE") == "release" && is_usual_linker {
        let path = format!("{}/layout.ld", variable("OUT_DIR"));
        fs::write(&path, script())?;
        println!("cargo::rustc-link-arg-bins=-T{path}");
    }
    Ok(())
}

fn script() -> String {
    let common = COMMON.lines().filter(|line| !line.starts_with('#'));
    let common = common.map(|name| format!("*(.text.{name}* .text.unlikely.{name}*)"));
    let sorted = |part| format!("SORT_BY_NAME(.text.*{part}*)");
    let by_use = BY_USE.iter().map(|parts| format!("*({})", Vec::from_iter(parts.split(' ').map(sorted)).join(" ")));
    let rules = Vec::from_iter(common.chain(by_use)).join("\n");
    format!("SECTIONS {{ .text.by_use : {{\n{rules}\n}} }} INSERT AFTER .text;\n")
}
