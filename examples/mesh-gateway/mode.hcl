# Every call to another cluster leaves through a gateway of the caller's own.
Kind = "proxy-defaults"
Name = "global"

MeshGateway {
  Mode = "local"
}
