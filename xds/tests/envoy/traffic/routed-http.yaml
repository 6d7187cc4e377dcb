---
type: "envoy.config.listener.v3.Listener"
address:
  socket_address:
    address: "HOST"
    port_value: 9191
enable_reuse_port: false
filter_chains:
  -
    filters:
      -
        name: "envoy.filters.network.http_connection_manager"
        typed_config:
          type: "envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager"
          http_filters:
            -
              name: "envoy.filters.http.router"
              typed_config: {"@type":"envoy.extensions.filters.http.router.v3.Router"}
          rds:
            config_source: {"ads":{},"initial_fetch_timeout":"0s","resource_api_version":"V3"}
            route_config_name: "api"
          stat_prefix: "upstream.api"
          upgrade_configs: [{"upgrade_type":"websocket"}]
name: "upstream:HOST:9191"
stat_prefix: "upstream"
traffic_direction: "OUTBOUND"
---
type: "envoy.config.route.v3.RouteConfiguration"
ignore_port_in_host_matching: true
name: "api"
virtual_hosts:
  -
    domains: ["*"]
    name: "api"
    routes:
      -
        match:
          headers:
            - {"name":"x-staff","present_match":true}
            - {"name":":method","string_match":{"safe_regex":{"regex":"GET|HEAD"}}}
          prefix: "/admin/"
        request_headers_to_add:
          -
            append_action: "OVERWRITE_IF_EXISTS_OR_ADD"
            header: {"key":"x-share","value":"100%%"}
        route:
          cluster: "api~admin.default.dc1.internal.test.consul"
          prefix_rewrite: "/"
          retry_policy:
            host_selection_retry_max_attempts: "5"
            num_retries: 2
            retriable_status_codes: [503]
            retry_host_predicate:
              -
                name: "envoy.retry_host_predicates.previous_hosts"
                typed_config:
                  type: "envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate"
            retry_on: "retriable-status-codes"
          timeout: "3s"
      -
        match: {"prefix":"/"}
        route:
          hash_policy: [{"header":{"header_name":"x-user"}}]
          weighted_clusters:
            clusters:
              - {"name":"v1.api.default.dc1.internal.test.consul","weight":9950}
              - {"name":"v2.api.default.dc1.internal.test.consul","weight":50}
---
type: "envoy.config.cluster.v3.Cluster"
common_lb_config: {"healthy_panic_threshold":{},"update_merge_window":"0s"}
connect_timeout: "5s"
eds_cluster_config:
  eds_config: {"ads":{},"resource_api_version":"V3"}
  service_name: "api~admin.default.dc1.internal.test.consul"
name: "api~admin.default.dc1.internal.test.consul"
outlier_detection: {}
transport_socket:
  name: "envoy.transport_sockets.tls"
  typed_config:
    type: "envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext"
    common_tls_context:
      combined_validation_context:
        default_validation_context:
          match_typed_subject_alt_names:
            -
              matcher: {"exact":"spiffe://test.consul/ns/default/dc/dc1/svc/admin","ignore_case":true}
              san_type: "URI"
        validation_context_sds_secret_config:
          name: "roots"
          sds_config: {"ads":{},"initial_fetch_timeout":"0s","resource_api_version":"V3"}
      tls_certificate_sds_secret_configs:
        -
          name: "leaf"
          sds_config: {"ads":{},"initial_fetch_timeout":"0s","resource_api_version":"V3"}
      tls_params:
        tls_maximum_protocol_version: "TLSv1_3"
        tls_minimum_protocol_version: "TLSv1_2"
    sni: "admin.default.dc1.internal.test.consul"
type: "EDS"
typed_extension_protocol_options:
  envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
    type: "envoy.extensions.upstreams.http.v3.HttpProtocolOptions"
    explicit_http_config: {"http2_protocol_options":{}}
---
type: "envoy.config.cluster.v3.Cluster"
common_lb_config: {"healthy_panic_threshold":{},"update_merge_window":"0s"}
connect_timeout: "5s"
eds_cluster_config:
  eds_config: {"ads":{},"resource_api_version":"V3"}
  service_name: "v1.api.default.dc1.internal.test.consul"
lb_policy: "MAGLEV"
name: "v1.api.default.dc1.internal.test.consul"
outlier_detection: {}
transport_socket:
  name: "envoy.transport_sockets.tls"
  typed_config:
    type: "envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext"
    common_tls_context:
      combined_validation_context:
        default_validation_context:
          match_typed_subject_alt_names:
            -
              matcher: {"exact":"spiffe://test.consul/ns/default/dc/dc1/svc/api","ignore_case":true}
              san_type: "URI"
        validation_context_sds_secret_config:
          name: "roots"
          sds_config: {"ads":{},"initial_fetch_timeout":"0s","resource_api_version":"V3"}
      tls_certificate_sds_secret_configs:
        -
          name: "leaf"
          sds_config: {"ads":{},"initial_fetch_timeout":"0s","resource_api_version":"V3"}
      tls_params:
        tls_maximum_protocol_version: "TLSv1_3"
        tls_minimum_protocol_version: "TLSv1_2"
    sni: "v1.api.default.dc1.internal.test.consul"
type: "EDS"
typed_extension_protocol_options:
  envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
    type: "envoy.extensions.upstreams.http.v3.HttpProtocolOptions"
    explicit_http_config: {"http2_protocol_options":{}}
---
type: "envoy.config.cluster.v3.Cluster"
common_lb_config: {"healthy_panic_threshold":{},"update_merge_window":"0s"}
connect_timeout: "5s"
eds_cluster_config:
  eds_config: {"ads":{},"resource_api_version":"V3"}
  service_name: "v2.api.default.dc1.internal.test.consul"
lb_policy: "MAGLEV"
name: "v2.api.default.dc1.internal.test.consul"
outlier_detection: {}
transport_socket:
  name: "envoy.transport_sockets.tls"
  typed_config:
    type: "envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext"
    common_tls_context:
      combined_validation_context:
        default_validation_context:
          match_typed_subject_alt_names:
            -
              matcher: {"exact":"spiffe://test.consul/ns/default/dc/dc1/svc/api","ignore_case":true}
              san_type: "URI"
        validation_context_sds_secret_config:
          name: "roots"
          sds_config: {"ads":{},"initial_fetch_timeout":"0s","resource_api_version":"V3"}
      tls_certificate_sds_secret_configs:
        -
          name: "leaf"
          sds_config: {"ads":{},"initial_fetch_timeout":"0s","resource_api_version":"V3"}
      tls_params:
        tls_maximum_protocol_version: "TLSv1_3"
        tls_minimum_protocol_version: "TLSv1_2"
    sni: "v2.api.default.dc1.internal.test.consul"
type: "EDS"
typed_extension_protocol_options:
  envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
    type: "envoy.extensions.upstreams.http.v3.HttpProtocolOptions"
    explicit_http_config: {"http2_protocol_options":{}}
---
type: "envoy.config.endpoint.v3.ClusterLoadAssignment"
cluster_name: "api~admin.default.dc1.internal.test.consul"
endpoints:
  -
    lb_endpoints:
      -
        endpoint:
          address:
            socket_address:
              address: "127.0.0.1"
              port_value: 1
          health_check_config: {}
        health_status: "HEALTHY"
        load_balancing_weight: 1
    load_balancing_weight: 0
    locality: {}
policy: {"overprovisioning_factor":140}
---
type: "envoy.config.endpoint.v3.ClusterLoadAssignment"
cluster_name: "v1.api.default.dc1.internal.test.consul"
endpoints:
  -
    lb_endpoints:
      -
        endpoint:
          address:
            socket_address:
              address: "127.0.0.1"
              port_value: 1
          health_check_config: {}
        health_status: "HEALTHY"
        load_balancing_weight: 1
    load_balancing_weight: 0
    locality: {}
policy: {"overprovisioning_factor":140}
---
type: "envoy.config.endpoint.v3.ClusterLoadAssignment"
cluster_name: "v2.api.default.dc1.internal.test.consul"
endpoints:
  -
    lb_endpoints:
      -
        endpoint:
          address:
            socket_address:
              address: "127.0.0.1"
              port_value: 1
          health_check_config: {}
        health_status: "HEALTHY"
        load_balancing_weight: 1
    load_balancing_weight: 0
    locality: {}
policy: {"overprovisioning_factor":140}
