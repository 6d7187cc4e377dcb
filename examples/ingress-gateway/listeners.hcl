Kind = "ingress-gateway"
Name = "ingress"

Listeners = [
  # Every HTTP service of the mesh, each as NAME.ingress.consul.
  {
    Port     = 8080
    Protocol = "http"
    Services = [{ Name = "*" }]
  },

  # One service under names of its own, with a certificate from the mesh's CA that has those names.
  {
    Port     = 8443
    Protocol = "http"
    TLS      = { Enabled = true }
    Services = [{
      Name           = "shop"
      Hosts          = ["shop.example.com", "*.shop.example.com"]
      RequestHeaders = { Set = { x-entered-by = "ingress" } }
    }]
  },

  # Plain TCP, which leads to one service.
  {
    Port     = 5432
    Protocol = "tcp"
    Services = [{ Name = "db" }]
  },
]
