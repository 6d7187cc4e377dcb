# A service on an HTTP listener must be known to speak HTTP.
Kind     = "service-defaults"
Name     = "shop"
Protocol = "http"
