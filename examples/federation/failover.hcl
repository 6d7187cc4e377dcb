# While a datacenter has no healthy instance of `api`, its calls go to the other.
Kind = "service-resolver"
Name = "api"

Failover = {
  "*" = { Targets = [{ Datacenter = "east" }, { Datacenter = "west" }] }
}
