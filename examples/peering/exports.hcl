# In west: east may find and call `api`, and nothing else.
Kind     = "exported-services"
Name     = "default"
Services = [{ Name = "api", Consumers = [{ Peer = "east" }] }]
