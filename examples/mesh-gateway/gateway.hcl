# One or more in each cluster. Other clusters need to reach this port, and nothing else.
service {
  name = "mesh-gateway"
  kind = "mesh-gateway"
  port = 8443

  # In a federation, it carries the servers' own traffic too.
  meta { consul-wan-federation = "1" }

  # Where it is reached from outside, if not at its own address:
  # tagged_addresses { wan { address = "gateway.east.example.com", port = 443 } }
}
