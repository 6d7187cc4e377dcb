Kind = "api-gateway"
Name = "edge"

Listeners = [
  { Name = "plain", Port = 8080, Protocol = "http" },
  { Name = "database", Port = 5432, Protocol = "tcp" },
  {
    Name     = "secure"
    Port     = 8443
    Protocol = "http"
    Hostname = "*.example.com"
    TLS      = { Certificates = [{ Kind = "file-system-certificate", Name = "shop" }] }
  },
]
