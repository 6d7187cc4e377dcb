# It names no listener, so both of the HTTP ones take it. Its services must be known to speak HTTP.
Kind      = "http-route"
Name      = "shop"
Parents   = [{ Name = "edge" }]
Hostnames = ["shop.example.com"]

Rules = [
  # /cart/items reaches `cart` as /items.
  {
    Matches = [{ Path = { Match = "prefix", Value = "/cart" } }]
    Filters = {
      URLRewrite = { Path = "/" }
      Headers    = [{ Set = { x-entered-by = "edge" } }]
    }
    Services = [{ Name = "cart" }]
  },

  # Those who ask for the trial are shared between the two.
  {
    Matches  = [{ Headers = [{ Match = "exact", Name = "x-trial", Value = "yes" }] }]
    Services = [{ Name = "shop", Weight = 1 }, { Name = "cart", Weight = 1 }]
  },

  { Services = [{ Name = "shop" }] },
]
