# In the cluster that makes the token: its servers are called through its mesh gateways.
Kind = "mesh"

Peering {
  PeerThroughMeshGateways = true
}
