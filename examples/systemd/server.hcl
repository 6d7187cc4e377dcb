# /etc/legation/server.d/server.hcl
bind_addr        = "10.0.0.1"
bootstrap_expect = 3
retry_join       = ["servers.internal"]
cluster_key_file = "/etc/legation/cluster.key"
