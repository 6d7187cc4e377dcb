# Three servers, and two services that talk by mutual TLS. See docs/cluster.md.

x-server: &server
  image: ${REPOSITORY:-localhost/legation}/server:${TAG:-0.1.0}
  command:
    - run
    - --listen=0.0.0.0
    - --bootstrap-expect=3
    - --join=servers
    - --data-dir=/var/lib/legation
    - --cluster-key-file=/secrets/cluster.key
  depends_on:
    secrets: {condition: service_completed_successfully}
  read_only: true
  cap_drop: [ALL]
  restart: unless-stopped

x-dataplane: &dataplane
  image: ${REPOSITORY:-localhost/legation}/dataplane:${TAG:-0.1.0}
  environment:
    LEGATION_SERVER: servers
    LEGATION_DATA_DIR: /var/lib/legation
    LEGATION_JOIN_TOKEN_FILE: /join/join.token
  read_only: true
  cap_drop: [ALL]
  restart: unless-stopped

x-application: &application
  image: ${APPLICATION_IMAGE:-busybox:1.37}
  restart: unless-stopped

services:
  # It makes the secrets once, and gives each kind of container only its own.
  secrets:
    image: ${REPOSITORY:-localhost/legation}/server:${TAG:-0.1.0}
    user: root
    entrypoint: [sh, /make-secrets.sh]
    network_mode: none
    volumes: [./make-secrets.sh:/make-secrets.sh:ro, cluster-key:/key, join-token:/join, admin-token:/admin]

  server-1:
    <<: *server
    environment: {LEGATION_NODE: server-1, LEGATION_ADVERTISE: "${SUBNET:-172.30.83}.201"}
    networks:
      default: {ipv4_address: "${SUBNET:-172.30.83}.201", aliases: [servers]}
    volumes: [server-1:/var/lib/legation, cluster-key:/secrets:ro]
  server-2:
    <<: *server
    environment: {LEGATION_NODE: server-2, LEGATION_ADVERTISE: "${SUBNET:-172.30.83}.202"}
    networks:
      default: {ipv4_address: "${SUBNET:-172.30.83}.202", aliases: [servers]}
    volumes: [server-2:/var/lib/legation, cluster-key:/secrets:ro]
  server-3:
    <<: *server
    environment: {LEGATION_NODE: server-3, LEGATION_ADVERTISE: "${SUBNET:-172.30.83}.203"}
    networks:
      default: {ipv4_address: "${SUBNET:-172.30.83}.203", aliases: [servers]}
    volumes: [server-3:/var/lib/legation, cluster-key:/secrets:ro]

  # The operator's way in. Its commands have the admin token, and its API has no rights of its own.
  console:
    <<: *dataplane
    command: [run, --node=console, --server=servers, --data-dir=/var/lib/legation, --join-token-file=/join/join.token]
    environment: {CONSUL_HTTP_TOKEN_FILE: /admin/admin.token}
    depends_on:
      secrets: {condition: service_completed_successfully}
    volumes: [console:/var/lib/legation, join-token:/join:ro, admin-token:/admin:ro]

  tokens:
    image: ${REPOSITORY:-localhost/legation}/dataplane:${TAG:-0.1.0}
    user: root
    entrypoint: [sh, /make-tokens.sh, api, web]
    environment: {CONSUL_HTTP_TOKEN_FILE: /admin/admin.token}
    network_mode: service:console
    volumes: [./make-tokens.sh:/make-tokens.sh:ro, admin-token:/admin:ro, api-token:/api, web-token:/web]

  # A sidecar has the network, and its application joins it. That listens on loopback, so no caller goes round the proxy.
  api-sidecar:
    <<: *dataplane
    command: [run, --node=api, --config-file=/api.hcl, --token-file=/token/token]
    depends_on:
      tokens: {condition: service_completed_successfully}
    volumes: [api:/var/lib/legation, ./api.hcl:/api.hcl:ro, join-token:/join:ro, api-token:/token:ro]
  api:
    <<: *application
    command: [sh, -c, "trap exit TERM; echo hello from api >/tmp/index.html; httpd -f -p 127.0.0.1:8080 -h /tmp & wait"]
    network_mode: service:api-sidecar

  web-sidecar:
    <<: *dataplane
    command: [run, --node=web, --config-file=/web.hcl, --token-file=/token/token]
    depends_on:
      tokens: {condition: service_completed_successfully}
    volumes: [web:/var/lib/legation, ./web.hcl:/web.hcl:ro, join-token:/join:ro, web-token:/token:ro]
  web:
    <<: *application
    command: [sh, -c, "trap exit TERM; sleep 1000000 & wait"]
    network_mode: service:web-sidecar

networks:
  default:
    internal: true
    ipam:
      config:
        - subnet: ${SUBNET:-172.30.83}.0/24

volumes:
  {server-1: {}, server-2: {}, server-3: {}, console: {}, api: {}, web: {},
   cluster-key: {}, join-token: {}, admin-token: {}, api-token: {}, web-token: {}}
