# The rules for its token. It holds the certificate of each service that it answers for, which takes `write`.
service "egress" { policy = "write" }
service "legacy" { policy = "write" }
service "billing" { policy = "write" }
node_prefix "" { policy = "read" }
