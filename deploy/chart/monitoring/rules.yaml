groups:
  - name: nodeseal
    rules:
      - alert: NodesealAuthorityExpiring
        expr: min by (job, authority) (nodeseal_authority_expiry_timestamp_seconds) - time() < 30 * 86400
        labels: {severity: warning}
        annotations:
          summary: The CA {{ $labels.authority }} expires within 30 days. Rotate it.

      # Overdue is a twelfth of the lifetime before the expiry: a month for a year, and two hours for a day.
      - alert: NodesealNodeCertificateExpiring
        expr: min by (job) (nodeseal_node_certificate_overdue_timestamp_seconds) < time()
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A node's certificate is near its end and has not been renewed. `nodeseal nodes` shows which.

      - alert: NodesealServingCertificateExpiring
        expr: min by (job, namespace, service, certificate) (nodeseal_serving_certificate_expiry_seconds) - time() < 14 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.certificate }} of {{ $labels.namespace }}/{{ $labels.service }} expires within 14 days. See the Events there.

      - alert: NodesealRequestStuck
        expr: max by (job) (nodeseal_csr_oldest_pending_age_seconds) > 15 * 60
        labels: {severity: warning}
        annotations:
          summary: A signing request has waited for over 15 minutes. `nodeseal explain NODE` says why.

      - alert: NodesealPluginFailing
        expr: sum by (job, plugin, outcome) (rate(nodeseal_plugin_calls_total{outcome=~"Plugin.*|NotGranted|Throttled|Unavailable"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The plugin {{ $labels.plugin }} keeps ending in {{ $labels.outcome }}. The audit log has the cause.

      - alert: NodesealReloadFailing
        expr: max by (job, instance) (nodeseal_reload_failing) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs on a configuration that its next start will not find. Its log has the error."

      - alert: NodesealRegistryUnreachable
        expr: max by (job) (nodeseal_pull_fallbacks) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: A cached plugin has stood in for its tag for an hour. The tag may have moved.

      - alert: NodesealAuditFailing
        expr: sum by (job, instance) (increase(nodeseal_audit_losses_total[10m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its audit log, and grants nothing meanwhile."
