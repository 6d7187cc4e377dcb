# In east: while it has no healthy instance of `api`, calls go to west's.
Kind = "service-resolver"
Name = "api"

Failover = {
  "*" = { Targets = [{ Peer = "west" }] }
}
