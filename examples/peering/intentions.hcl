# In west: of east's services, only `web` may call it.
Kind    = "service-intentions"
Name    = "api"
Sources = [{ Name = "web", Peer = "east", Action = "allow" }]
