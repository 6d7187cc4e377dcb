Kind     = "tcp-route"
Name     = "db"
Parents  = [{ Name = "edge", SectionName = "database" }]
Services = [{ Name = "db" }]
