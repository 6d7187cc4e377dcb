# Prometheus alerts for servers and dataplanes. They go by metric names alone, so jobs may have any names.
# Add your own for `up == 0`: a process that is down has no metrics.
groups:
  - name: legation-servers
    rules:
      - alert: LegationNoLeader
        expr: legation_raft_has_leader == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} knows of no leader, so writes through it fail"
      - alert: LegationServerLost
        expr: legation_raft_voters_alive < legation_raft_voters and legation_server_is_leader == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The leader, {{ $labels.instance }}, does not hear every voter"
      - alert: LegationFrequentElections
        expr: changes(legation_raft_term[15m]) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps seeing elections: check the servers' disks, CPU and network"
      - alert: LegationSlowCommits
        expr: rate(legation_raft_commit_seconds_total[5m]) / rate(legation_raft_commits_total[5m]) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Writes through {{ $labels.instance }} are slow: check the servers' disks"
      - alert: LegationManyNodesFailed
        expr: >-
          sum without (status) (legation_members{status="failed"}) > 0.2 * sum without (status) (legation_members)
          and legation_server_is_leader == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over a fifth of the dataplanes have gone silent"

  - name: legation-dataplanes
    rules:
      - alert: LegationDataplaneCutOff
        expr: legation_link_known_leader == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} reaches no leader, and serves what it last knew"
      - alert: LegationStaleViews
        expr: legation_link_view_age_seconds > 60 and legation_link_known_leader == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has old data: check the other datacenters and the peers"
      - alert: LegationDnsFailing
        expr: >-
          sum without (rcode) (rate(legation_dns_responses_total{rcode="servfail"}[5m]))
          / sum without (rcode) (rate(legation_dns_responses_total[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} fails over 5% of DNS queries"
      - alert: LegationEnvoyRejects
        expr: legation_xds_streams_rejecting > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "An Envoy of {{ $labels.instance }} rejects its configuration: see `dataplane proxy status`"
      - alert: LegationEnvoyBehind
        expr: legation_xds_lag_seconds > 120 and legation_xds_streams_rejecting == 0
        labels: {severity: warning}
        annotations:
          summary: "An Envoy of {{ $labels.instance }} lacks some configuration: see `dataplane proxy status`"
      - alert: LegationTemplateFailing
        expr: increase(legation_template_failures_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A template of {{ $labels.instance }} has failed, so its file may be old: see the log"

  # These suit the default lifetimes. Lower them if you have shortened --leaf-ttl or --link-cert-ttl.
  - name: legation-certificates
    rules:
      - alert: LegationLeafExpiring
        expr: legation_mesh_leaf_expiry_seconds < 12 * 3600
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot renew a leaf, without which its service leaves the mesh"
      - alert: LegationRootExpiring
        expr: legation_mesh_root_expiry_seconds < 30 * 86400 and legation_server_is_leader == 1
        labels: {severity: warning}
        annotations:
          summary: "The mesh's root expires within 30 days"
      - alert: LegationIntermediateExpiring
        expr: legation_mesh_intermediate_expiry_seconds < 30 * 86400 and legation_server_is_leader == 1
        labels: {severity: warning}
        annotations:
          summary: "One of the mesh's intermediates expires within 30 days"
      - alert: LegationLinkCertificateExpiring
        expr: legation_link_certificate_expiry_seconds < 120 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has not renewed its certificate on the link"
