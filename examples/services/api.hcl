# A service that others call. Its sidecar takes their mutual TLS on port 21000, and passes it on to port 8080.
service {
  name = "api"
  port = 8080

  check {
    http     = "http://127.85.0.3:8080/"
    interval = "2s"
  }

  connect {
    sidecar_service {
      port = 21000

      proxy {
        local_service_address = "127.85.0.3"
      }
    }
  }
}
