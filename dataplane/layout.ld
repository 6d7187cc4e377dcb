/* Keeps together the code that a dataplane may never run, each line of it for one use. */
SECTIONS {
  .text.by_use : {
    *(.text.*legation_commands* .text.*clap_complete* .text.*saphyr*)
    *(.text.*legation_template* .text.*minijinja*)
    *(.text.*legation_xds* .text.*envoy_types* .text.*legation_dataplane*mesh*)
    *(.text.*prost_reflect* .text.*prost_types* .text.*tonic_reflection* .text.*legation_resource* .text.*resource_service*)
    *(.text.*legation_dataplane*api*acl* .text.*legation_dataplane*api*intentions* .text.*legation_dataplane*api*peering*)
    *(SORT_BY_NAME(.text.*legation_dataplane*api*))
    *(.text.*2h2* .text.*h2..*)
    *(.text.*regex_lite* .text.*legation_filter* .text.*miniz* .text.*gimli* .text.*addr2line* .text.*rustc_demangle*)
    *(.text.*x509_parser* .text.*asn1_rs*)
  }
} INSERT AFTER .text;
