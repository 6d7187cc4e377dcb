# The gateway itself. Sidecars call it on this port, whichever of its services they want.
service {
  name = "egress"
  kind = "terminating-gateway"
  port = 8443
}
