# promtool test rules alerts.test.yml
# Each case lists all that fires, so it also shows what stays quiet.

rule_files: [alerts.yml]
evaluation_interval: 15s

tests:
  - name: unavailable pages once however many projectors say so, and not for a blip
    interval: 15s
    input_series:
      - series: up{job="quorate", instance="s1"}
        values: 1x40
      - series: quorate_cluster_health{job="quorate", instance="s1", cluster="prod", health="unavailable"}
        values: 0 1 0 0 1x36
      - series: quorate_cluster_health{job="quorate", instance="s2", cluster="prod", health="unavailable"}
        values: 0 1 0 0 1x36
    promql_expr_test:
      - expr: &firing sum by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 15s
        exp_samples: []
    alert_rule_test:
      - alertname: QuorateClusterUnavailable
        eval_time: 90s
        exp_alerts:
          - exp_labels: { severity: critical, job: quorate, cluster: prod }
            exp_annotations:
              summary: prod refuses writes
              description: "It has no quorum, or is out of space. For the cause: quorate status prod"

  - name: degraded only warns, however long it lasts
    interval: 1m
    input_series:
      - &up { series: 'up{job="quorate", instance="s1"}', values: 1x60 }
      - { series: 'quorate_cluster_health{instance="s1", cluster="prod", health="degraded"}', values: 1x60 }
      - {
          series: 'quorate_cluster_health{instance="s1", cluster="prod", health="unavailable"}',
          values: 0x60,
        }
      - { series: 'quorate_cluster_health{instance="s1", cluster="prod", health="unknown"}', values: 0x60 }
    promql_expr_test:
      - { expr: *firing, eval_time: 4m, exp_samples: [] }
      - expr: *firing
        eval_time: 60m
        exp_samples: [{ labels: '{alertname="QuorateClusterDegraded", severity="warning"}', value: 1 }]

  - name: unknown pages only when no projector knows better
    interval: 1m
    input_series:
      - *up
      - { series: 'quorate_cluster_health{instance="s1", cluster="prod", health="unknown"}', values: 1x60 }
      - {
          series: 'quorate_cluster_health{instance="s2", cluster="prod", health="unknown"}',
          values: 0x20 1x40,
        }
    promql_expr_test:
      - { expr: *firing, eval_time: 24m, exp_samples: [] }
      - expr: *firing
        eval_time: 30m
        exp_samples: [{ labels: '{alertname="QuorateClusterUnknown", severity="critical"}', value: 1 }]

  - name: an operation is blocked or slow but not both, and neither for being paused
    interval: 1m
    input_series:
      - *up
      - {
          series: 'quorate_operation_age_seconds{instance="s1", cluster="slow", kind="add"}',
          values: 0+60x60,
        }
      - { series: 'quorate_operation_blocked{instance="s1", cluster="slow", kind="add"}', values: 0x60 }
      - {
          series: 'quorate_operation_age_seconds{instance="s1", cluster="stuck", kind="add"}',
          values: 0+60x60,
        }
      - { series: 'quorate_operation_blocked{instance="s1", cluster="stuck", kind="add"}', values: 1x60 }
      - {
          series: 'quorate_operation_age_seconds{instance="s1", cluster="held", kind="add"}',
          values: 0+60x60,
        }
      - { series: 'quorate_cluster_paused{instance="s1", cluster="held"}', values: 1x60 }
    promql_expr_test:
      - expr: &byCluster sum by (alertname, severity, cluster) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - { labels: '{alertname="QuorateOperationSlow", severity="warning", cluster="slow"}', value: 1 }
          - { labels: '{alertname="QuorateOperationBlocked", severity="warning", cluster="stuck"}', value: 1 }

  - name: each warning raises one alert, even while its code changes, and a choice raises none
    interval: 1m
    input_series:
      - *up
      - {
          series: 'quorate_cluster_warnings{instance="s1", cluster="old", code="snapshots-overdue"}',
          values: 1x19 stale,
        }
      - {
          series: 'quorate_cluster_warnings{instance="s1", cluster="old", code="snapshots-failing"}',
          values: _x20 1x40,
        }
      - { series: 'quorate_cluster_warnings{instance="s1", cluster="cut", code="link-broken"}', values: 2x60 }
      - { series: 'quorate_cluster_warnings{instance="s1", cluster="held", code="paused"}', values: 1x60 }
    promql_expr_test:
      - expr: *byCluster
        eval_time: 25m
        exp_samples:
          - { labels: '{alertname="QuorateSnapshotOverdue", severity="warning", cluster="old"}', value: 1 }
          - { labels: '{alertname="QuorateClusterWarning", severity="warning", cluster="cut"}', value: 1 }

  - name: a backup that is not proven, and changes that are not saved
    interval: 5m
    input_series:
      - { series: 'up{job="quorate", instance="s1"}', values: 1x40 }
      - { series: 'quorate_snapshot_interval_seconds{instance="s1", cluster="fine"}', values: 3600x40 }
      - { series: 'quorate_snapshot_proven_age_seconds{instance="s1", cluster="fine"}', values: 90000x40 }
      - { series: 'quorate_changes_saved{instance="s1", cluster="fine"}', values: 1x28 0 1x10 }
      - { series: 'quorate_snapshot_interval_seconds{instance="s1", cluster="stale"}', values: 3600x40 }
      - { series: 'quorate_snapshot_proven_age_seconds{instance="s1", cluster="stale"}', values: 200000x40 }
      - { series: 'quorate_snapshot_interval_seconds{instance="s1", cluster="never"}', values: 3600x40 }
      - { series: 'quorate_changes_saved{instance="s1", cluster="never"}', values: 0x40 }
    promql_expr_test:
      - expr: sum by (alertname, cluster) (ALERTS{alertstate="firing"})
        eval_time: 149m
        exp_samples:
          - { labels: '{alertname="QuorateBackupUnproven", cluster="stale"}', value: 1 }
          - { labels: '{alertname="QuorateBackupUnproven", cluster="never"}', value: 1 }
          - { labels: '{alertname="QuorateChangesNotSaved", cluster="never"}', value: 1 }

  - name: a held replacement raises one alert, even while what holds it changes
    interval: 1m
    input_series:
      - *up
      - {
          series: 'quorate_cluster_warnings{instance="s1", cluster="prod", code="no-spare"}',
          values: 1x19 stale,
        }
      - {
          series: 'quorate_cluster_warnings{instance="s1", cluster="prod", code="fleet-brake"}',
          values: _x20 1x40,
        }
      - {
          series: 'quorate_cluster_warnings{instance="s1", cluster="sick", code="replacements-limited"}',
          values: 1x60,
        }
    promql_expr_test:
      - { expr: *byCluster, eval_time: 4m, exp_samples: [] }
      - expr: *byCluster
        eval_time: 21m
        exp_samples:
          - { labels: '{alertname="QuorateReplacementHeld", severity="warning", cluster="prod"}', value: 1 }
          - { labels: '{alertname="QuorateReplacementHeld", severity="warning", cluster="sick"}', value: 1 }

  - name: a replacement is told at once, and other automatic acts are not
    interval: 1m
    input_series:
      - *up
      - {
          series: 'quorate_autopilot_recent_acts{instance="s1", cluster="prod", act="replace"}',
          values: 0x9 1x50,
        }
      - {
          series: 'quorate_autopilot_recent_acts{instance="s1", cluster="prod", act="prepare-spare"}',
          values: 1x60,
        }
      - {
          series: 'quorate_autopilot_recent_acts{instance="s1", cluster="other", act="defrag"}',
          values: 2x60,
        }
    promql_expr_test:
      - { expr: *byCluster, eval_time: 9m, exp_samples: [] }
      - expr: *byCluster
        eval_time: 10m
        exp_samples:
          - { labels: '{alertname="QuorateMemberReplaced", severity="warning", cluster="prod"}', value: 1 }

  - name: the loss of the last spare warns, unless there never was one or replacement is off
    interval: 1m
    input_series:
      - *up
      - { series: 'quorate_cluster_usable_spares{instance="s1", cluster="used"}', values: 1x9 0x50 }
      - { series: 'quorate_cluster_usable_spares{instance="s1", cluster="left"}', values: 2x9 1x50 }
      - { series: 'quorate_cluster_usable_spares{instance="s1", cluster="never"}', values: 0x60 }
      - { series: 'quorate_cluster_usable_spares{instance="s1", cluster="off"}', values: 1x9 0x50 }
      - { series: 'quorate_cluster_replace_after_seconds{instance="s1", cluster="used"}', values: 600x60 }
      - { series: 'quorate_cluster_replace_after_seconds{instance="s1", cluster="left"}', values: 600x60 }
      - { series: 'quorate_cluster_replace_after_seconds{instance="s1", cluster="never"}', values: 600x60 }
    promql_expr_test:
      - { expr: *byCluster, eval_time: 35m, exp_samples: [] }
      - expr: *byCluster
        eval_time: 45m
        exp_samples:
          - { labels: '{alertname="QuorateSparesExhausted", severity="warning", cluster="used"}', value: 1 }

  - name: a zone that holds the quorum warns if there is room elsewhere, or a healthy cluster was better spread
    interval: 1m
    input_series:
      - *up
      - {
          series: 'quorate_cluster_warnings{instance="s1", cluster="room", code="zone-holds-quorum"}',
          values: 1x60,
        }
      - { series: 'quorate_cluster_zone_tolerance{instance="s1", cluster="room"}', values: 1 0x59 }
      - { series: 'quorate_cluster_zone_tolerance{instance="s1", cluster="narrowed"}', values: 1x9 0x50 }
      - { series: 'quorate_cluster_zone_tolerance{instance="s1", cluster="one-rack"}', values: 0x60 }
      - { series: 'quorate_cluster_zone_tolerance{instance="s1", cluster="down"}', values: 1x9 0x50 }
      - { series: 'quorate_cluster_health{instance="s1", cluster="room", health="healthy"}', values: 1x60 }
      - {
          series: 'quorate_cluster_health{instance="s1", cluster="narrowed", health="healthy"}',
          values: 1x60,
        }
      - {
          series: 'quorate_cluster_health{instance="s1", cluster="one-rack", health="healthy"}',
          values: 1x60,
        }
      - {
          series: 'quorate_cluster_health{instance="s1", cluster="down", health="healthy"}',
          values: 1x9 0x50,
        }
    promql_expr_test:
      - { expr: *byCluster, eval_time: 14m, exp_samples: [] }
      - expr: *byCluster
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="QuorateZoneHoldsQuorum", severity="warning", cluster="room"}', value: 1 }
          - {
              labels: '{alertname="QuorateZoneHoldsQuorum", severity="warning", cluster="narrowed"}',
              value: 1,
            }

  - name: a certificate that is due warns, and so does a silent host unless it is drained
    interval: 1m
    input_series:
      - *up
      - {
          series: 'quorate_cluster_warnings{instance="s1", cluster="prod", code="certificate-expiring"}',
          values: 1x60,
        }
      - { series: 'quorate_cluster_warnings{instance="s1", cluster="other", code="even-size"}', values: 1x60 }
      - { series: 'quorate_host_online{instance="s1", host="a"}', values: 0x60 }
      - { series: 'quorate_host_online{instance="s1", host="b"}', values: 0x60 }
      - { series: 'quorate_host_drained{instance="s1", host="b"}', values: 1x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="QuorateCertificateExpiring", severity="warning"}', value: 1 }
          - { labels: '{alertname="QuorateHostOffline", severity="warning"}', value: 1 }

  - name: one server is down, then all are
    interval: 1m
    input_series:
      - { series: 'up{job="quorate", instance="s1"}', values: 0x60 }
      - { series: 'up{job="quorate", instance="s2"}', values: 1x20 0x40 }
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: [{ labels: '{alertname="QuorateServerDown", severity="warning"}', value: 1 }]
      - expr: *firing
        eval_time: 30m
        exp_samples: [{ labels: '{alertname="QuorateDown", severity="warning"}', value: 1 }]

  - name: a projector has lost the bus, and another lags
    interval: 1m
    input_series:
      - *up
      - { series: 'quorate_projector_current{instance="s1"}', values: 0x60 }
      - { series: 'quorate_projector_current{instance="s2"}', values: 1x60 }
      - { series: 'quorate_projector_lag_entries{instance="s2"}', values: 500x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: [{ labels: '{alertname="QuorateProjectorBehind", severity="warning"}', value: 2 }]

  - name: a full disk under the server is one alert, however many clusters carry the warning
    interval: 1m
    input_series:
      - *up
      - { series: 'quorate_server_faults{instance="s1", code="server-disk-full"}', values: 1x60 }
      - { series: 'quorate_server_faults{instance="s2", code="server-disk-full"}', values: 1x60 }
      - {
          series: 'quorate_cluster_warnings{instance="s1", cluster="prod", code="server-disk-full"}',
          values: 1x60,
        }
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples: [{ labels: '{alertname="QuorateServerCannotStore", severity="warning"}', value: 1 }]
