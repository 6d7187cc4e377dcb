# A service that calls `api`. It connects to port 9191 of its own sidecar, which finds a healthy instance.
service {
  name = "web"
  port = 8080

  check {
    http     = "http://127.85.0.2:8080/"
    interval = "2s"
  }

  connect {
    sidecar_service {
      port = 21000

      proxy {
        local_service_address = "127.85.0.2"

        upstreams {
          destination_name   = "api"
          local_bind_address = "127.85.0.2"
          local_bind_port    = 9191
        }
      }
    }
  }
}
