# For each server of a secondary, which has the same cluster key as the primary.
datacenter         = "west"
primary_datacenter = "east"

# A mesh gateway of the primary. Where the servers can reach each other, give retry_join_wan in its place.
primary_gateways = ["gateway.east.example.com:8443"]
