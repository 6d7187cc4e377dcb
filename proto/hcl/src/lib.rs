//! Reads HCL1 and JSON into one tree, and decodes it with every fault listed by line.
