Kind = "terminating-gateway"
Name = "egress"

Services = [
  # Registered in the catalog with no sidecar, and called in plain text.
  { Name = "legacy" },

  # Called over TLS. The file is on the gateway.
  { Name = "billing", CAFile = "/etc/legation/billing-ca.pem" },
]
