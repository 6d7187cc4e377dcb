# The gateway itself. Its listeners bind to the node's address, on the ports that its entry gives.
service {
  name = "ingress"
  kind = "ingress-gateway"
}
