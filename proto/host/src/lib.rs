//! What both binaries need from their machine: durable files, logs and signals.
