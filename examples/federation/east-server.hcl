# For each server of the primary datacenter.
datacenter         = "east"
primary_datacenter = "east"
