# /etc/legation/dataplane.d/dataplane.hcl. Services and checks go in files beside it.
retry_join      = ["servers.internal"]
join_token_file = "/etc/legation/join.token"
