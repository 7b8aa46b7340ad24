# "critical" is meant to page, and is kept for clusters that refuse writes or may be gone. All else is a "warning".
# Every projector reports on the whole fleet, so each rule folds the instances into one alert.
# Test with: promtool test rules alerts.test.yml

groups:
  - name: quorate-clusters
    rules:
      - alert: QuorateClusterUnavailable
        expr: max without (instance, health) (quorate_cluster_health{health="unavailable"}) == 1
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.cluster }} refuses writes"
          description: "It has no quorum, or is out of space. For the cause: quorate status {{ $labels.cluster }}"

      # A cluster that has lost every host looks like this, since nobody is left to say that it is unavailable.
      - alert: QuorateClusterUnknown
        expr: min without (instance, health) (quorate_cluster_health{health="unknown"}) == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Nothing is known of {{ $labels.cluster }}"
          description: "Its hosts are down, or their agents cannot reach the bus. See: quorate status {{ $labels.cluster }}"

      - alert: QuorateClusterDegraded
        expr: max without (instance, health) (quorate_cluster_health{health="degraded"}) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.cluster }} is degraded"
          description: "It still serves writes. For the cause: quorate status {{ $labels.cluster }}"

      - alert: QuorateOperationBlocked
        expr: max without (instance) (quorate_operation_blocked) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The {{ $labels.kind }} of {{ $labels.cluster }} is blocked"
          description: "It goes on once the cause is gone. For the cause: quorate status {{ $labels.cluster }}"

      - alert: QuorateOperationSlow
        expr: |
          max without (instance) (quorate_operation_age_seconds) > 30 * 60
          unless max without (instance) (quorate_operation_blocked) == 1
          unless ignoring (kind) max without (instance) (quorate_cluster_paused) == 1
        labels:
          severity: warning
        annotations:
          summary: "The {{ $labels.kind }} of {{ $labels.cluster }} has run for over 30 minutes"
          description: "For what it waits for: quorate status {{ $labels.cluster }}"

      # Quorate raises these warnings by each certificate's own lifetime, which no fixed threshold would fit.
      - alert: QuorateCertificateExpiring
        expr: max without (instance, code) (quorate_cluster_warnings{code=~"certificate-expir(ing|ed)"}) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "A certificate of {{ $labels.cluster }} is overdue for renewal"
          description: "For whose it is and how to renew it: quorate status {{ $labels.cluster }}"

      # Likewise: Quorate knows each cluster's schedule, and when its first snapshot is due.
      - alert: QuorateSnapshotOverdue
        expr: max without (instance, code) (quorate_cluster_warnings{code=~"snapshots-(overdue|failing|unknown)"}) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The scheduled snapshots of {{ $labels.cluster }} are not being taken"
          description: "For the cause: quorate status {{ $labels.cluster }}"

      # A snapshot is verified each day, so the newest proven one is at most a day and one interval old.
      - alert: QuorateBackupUnproven
        expr: |
          max without (instance) (quorate_snapshot_interval_seconds)
          unless max without (instance) (quorate_snapshot_proven_age_seconds - quorate_snapshot_interval_seconds) < 2 * 86400
        for: 2h
        labels:
          severity: warning
        annotations:
          summary: "No recent snapshot of {{ $labels.cluster }} has been proven to restore"
          description: "For the cause: quorate snapshot verify {{ $labels.cluster }}"

      - alert: QuorateChangesNotSaved
        expr: max without (instance) (quorate_changes_saved) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The changes of {{ $labels.cluster }} are not being saved between snapshots"
          description: "For the cause: quorate status {{ $labels.cluster }}"

      # Nothing will restore the cluster's tolerance until a person acts. To be woken for that, make it critical.
      - alert: QuorateReplacementHeld
        expr: max without (instance, code) (quorate_cluster_warnings{code=~"no-spare|fleet-brake|replacements-limited"}) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "A member of {{ $labels.cluster }} is gone, and no spare will replace it"
          description: "There is no usable spare, or a limit holds it back. For what to do: quorate status {{ $labels.cluster }}"

      # The cluster is healthy again within minutes, so this stays for 6 hours to tell a person what has happened.
      - alert: QuorateMemberReplaced
        expr: max without (instance, act) (quorate_autopilot_recent_acts{act="replace"}) > 0
        labels:
          severity: warning
        annotations:
          summary: "The autopilot has replaced a member of {{ $labels.cluster }}"
          description: "Its endpoints have changed. For the hosts and the cause: quorate policy {{ $labels.cluster }}"

      # To have no spares at all is somebody's choice, so this needs a cluster that had one within the last day.
      - alert: QuorateSparesExhausted
        expr: |
          max without (instance) (quorate_cluster_usable_spares) == 0
          and max without (instance) (max_over_time(quorate_cluster_usable_spares[1d])) > 0
          and max without (instance) (quorate_cluster_replace_after_seconds)
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.cluster }} has no usable spare left"
          description: "The next member that is lost will wait for a person. For the spares: quorate hosts"

      # Either a host in another zone has room, or the members were better spread within the last day.
      - alert: QuorateZoneHoldsQuorum
        expr: |
          max without (instance, code) (quorate_cluster_warnings{code="zone-holds-quorum"}) > 0
          or (
            max without (instance) (quorate_cluster_zone_tolerance) == 0
            and max without (instance) (max_over_time(quorate_cluster_zone_tolerance[1d])) > 0
            and max without (instance, health) (quorate_cluster_health{health="healthy"}) == 1
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.cluster }} would lose its quorum with one zone"
          description: "Move a member to another zone. For the zones: quorate status {{ $labels.cluster }}"

      # Those left out have an alert above, or are somebody's choice.
      - alert: QuorateClusterWarning
        expr: |
          max without (instance) (quorate_cluster_warnings{
            code!~"certificate-expir(ing|ed)|snapshots-(overdue|failing|unknown)|changes-not-saved|agent-silent|even-size|paused",
            code!~"server-disk-full|log-unwritable|no-spare|fleet-brake|replacements-limited|zone-holds-quorum"
          }) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.cluster }} has the warning {{ $labels.code }}"
          description: "For what it means and what to do: quorate status {{ $labels.cluster }}"

      - alert: QuorateHostOffline
        expr: |
          max without (instance) (quorate_host_online) == 0
          unless max without (instance) (quorate_host_drained) == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The agent on {{ $labels.host }} does not report"
          description: "Its etcd may well be serving. If the host is gone for good: quorate hosts forget {{ $labels.host }}"

  - name: quorate-itself
    rules:
      - alert: QuorateDown
        expr: absent(up{job="quorate"} == 1)
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "No Quorate server can be scraped"
          description: "etcd serves without it, but no alert on a cluster can fire until it is back."

      - alert: QuorateServerDown
        expr: up{job="quorate"} == 0 and on (job) up == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The Quorate server at {{ $labels.instance }} cannot be scraped"
          description: "Another still reports on the clusters."

      - alert: QuorateServerCannotStore
        expr: max without (instance) (quorate_server_faults) > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "A Quorate server cannot store events or files: {{ $labels.code }}"
          description: "etcd serves on, but no cluster may be repaired until this ends. For the disk: quorate doctor"

      - alert: QuorateProjectorBehind
        expr: quorate_projector_current == 0 or quorate_projector_lag_entries > 100
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "The projector at {{ $labels.instance }} does not keep up with the event log"
          description: "While it cannot read the log it reports on no cluster. See: quorate doctor"
