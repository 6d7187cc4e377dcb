# promtool test rules examples/alerts/tests.yml
# Each alert must fire for the instance `bad`, and not for `good`. A value lasts a minute.
rule_files: [rules.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'legation_raft_has_leader{instance="bad"}', values: 0x90}
      - {series: 'legation_raft_has_leader{instance="good"}', values: 1x68 0 1x20}
    alert_rule_test:
      - alertname: LegationNoLeader
        eval_time: 69m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical}
            exp_annotations: {summary: "bad knows of no leader, so writes through it fail"}
  - interval: 1m
    input_series:
      - {series: 'legation_raft_voters{instance="bad"}', values: 3x90}
      - {series: 'legation_raft_voters{instance="good"}', values: 3x90}
      - {series: 'legation_raft_voters_alive{instance="bad"}', values: 2x90}
      - {series: 'legation_raft_voters_alive{instance="good"}', values: 3x90}
      - {series: 'legation_server_is_leader{instance="bad"}', values: 1x90}
      - {series: 'legation_server_is_leader{instance="good"}', values: 1x90}
    alert_rule_test:
      - alertname: LegationServerLost
        eval_time: 70m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: "The leader, bad, does not hear every voter"}
  - interval: 1m
    input_series:
      - {series: 'legation_raft_term{instance="bad"}', values: 1+1x90}
      - {series: 'legation_raft_term{instance="good"}', values: 1x65 2x25}
    alert_rule_test:
      - alertname: LegationFrequentElections
        eval_time: 70m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: "bad keeps seeing elections: check the servers' disks, CPU and network"}
  - interval: 1m
    input_series:
      - {series: 'legation_raft_commits_total{instance="bad"}', values: 0+100x90}
      - {series: 'legation_raft_commits_total{instance="good"}', values: 0+100x90}
      - {series: 'legation_raft_commit_seconds_total{instance="bad"}', values: 0+50x90}
      - {series: 'legation_raft_commit_seconds_total{instance="good"}', values: 0+1x90}
    alert_rule_test:
      - alertname: LegationSlowCommits
        eval_time: 70m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: "Writes through bad are slow: check the servers' disks"}
  - interval: 1m
    input_series:
      - {series: 'legation_members{status="alive",instance="bad"}', values: 70x90}
      - {series: 'legation_members{status="alive",instance="good"}', values: 90x90}
      - {series: 'legation_members{status="failed",instance="bad"}', values: 30x90}
      - {series: 'legation_members{status="failed",instance="good"}', values: 10x90}
      - {series: 'legation_server_is_leader{instance="bad"}', values: 1x90}
      - {series: 'legation_server_is_leader{instance="good"}', values: 1x90}
    alert_rule_test:
      - alertname: LegationManyNodesFailed
        eval_time: 70m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: "Over a fifth of the dataplanes have gone silent"}
  - interval: 1m
    input_series:
      - {series: 'legation_link_known_leader{instance="bad"}', values: 0x90}
      - {series: 'legation_link_known_leader{instance="good"}', values: 1x68 0 0 1x20}
    alert_rule_test:
      - alertname: LegationDataplaneCutOff
        eval_time: 70m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: "bad reaches no leader, and serves what it last knew"}
  - interval: 1m
    input_series:
      - {series: 'legation_link_view_age_seconds{instance="bad"}', values: 0+60x90}
      - {series: 'legation_link_view_age_seconds{instance="good"}', values: 4x90}
      - {series: 'legation_link_known_leader{instance="bad"}', values: 1x90}
      - {series: 'legation_link_known_leader{instance="good"}', values: 1x90}
    alert_rule_test:
      - alertname: LegationStaleViews
        eval_time: 70m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: "bad has old data: check the other datacenters and the peers"}
  - interval: 1m
    input_series:
      - {series: 'legation_dns_responses_total{rcode="noerror", instance="bad"}', values: 0+90x90}
      - {series: 'legation_dns_responses_total{rcode="noerror", instance="good"}', values: 0+99x90}
      - {series: 'legation_dns_responses_total{rcode="servfail", instance="bad"}', values: 0+10x90}
      - {series: 'legation_dns_responses_total{rcode="servfail", instance="good"}', values: 0+1x90}
    alert_rule_test:
      - alertname: LegationDnsFailing
        eval_time: 70m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: "bad fails over 5% of DNS queries"}
  - interval: 1m
    input_series:
      - {series: 'legation_xds_streams_rejecting{instance="bad"}', values: 1x90}
      - {series: 'legation_xds_streams_rejecting{instance="good"}', values: 0x90}
    alert_rule_test:
      - alertname: LegationEnvoyRejects
        eval_time: 70m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: "An Envoy of bad rejects its configuration: see `dataplane proxy status`"}
  - interval: 1m
    input_series:
      - {series: 'legation_xds_lag_seconds{instance="bad"}', values: 0+60x90}
      - {series: 'legation_xds_lag_seconds{instance="good"}', values: 1x90}
      - {series: 'legation_xds_streams_rejecting{instance="bad"}', values: 0x90}
      - {series: 'legation_xds_streams_rejecting{instance="good"}', values: 0x90}
    alert_rule_test:
      - alertname: LegationEnvoyBehind
        eval_time: 70m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: "An Envoy of bad lacks some configuration: see `dataplane proxy status`"}
  - interval: 1m
    input_series:
      - {series: 'legation_template_failures_total{instance="bad"}', values: 0x65 1x25}
      - {series: 'legation_template_failures_total{instance="good"}', values: 0x20 1x70}
    alert_rule_test:
      - alertname: LegationTemplateFailing
        eval_time: 70m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: "A template of bad has failed, so its file may be old: see the log"}
  - interval: 1m
    input_series:
      - {series: 'legation_mesh_leaf_expiry_seconds{instance="bad"}', values: 40000-60x90}
      - {series: 'legation_mesh_leaf_expiry_seconds{instance="good"}', values: 100000-60x90}
    alert_rule_test:
      - alertname: LegationLeafExpiring
        eval_time: 70m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical}
            exp_annotations: {summary: "bad cannot renew a leaf, without which its service leaves the mesh"}
  - interval: 1m
    input_series:
      - {series: 'legation_mesh_root_expiry_seconds{instance="bad"}', values: 2000000-60x90}
      - {series: 'legation_mesh_root_expiry_seconds{instance="good"}', values: 3000000-60x90}
      - {series: 'legation_server_is_leader{instance="bad"}', values: 1x90}
      - {series: 'legation_server_is_leader{instance="good"}', values: 1x90}
    alert_rule_test:
      - alertname: LegationRootExpiring
        eval_time: 70m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: "The mesh's root expires within 30 days"}
  - interval: 1m
    input_series:
      - {series: 'legation_mesh_intermediate_expiry_seconds{instance="bad"}', values: 2000000-60x90}
      - {series: 'legation_mesh_intermediate_expiry_seconds{instance="good"}', values: 3000000-60x90}
      - {series: 'legation_server_is_leader{instance="bad"}', values: 1x90}
      - {series: 'legation_server_is_leader{instance="good"}', values: 1x90}
    alert_rule_test:
      - alertname: LegationIntermediateExpiring
        eval_time: 70m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: "One of the mesh's intermediates expires within 30 days"}
  - interval: 1m
    input_series:
      - {series: 'legation_link_certificate_expiry_seconds{instance="bad"}', values: 10000000-60x90}
      - {series: 'legation_link_certificate_expiry_seconds{instance="good"}', values: 15800000-60x90}
    alert_rule_test:
      - alertname: LegationLinkCertificateExpiring
        eval_time: 70m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: "bad has not renewed its certificate on the link"}
