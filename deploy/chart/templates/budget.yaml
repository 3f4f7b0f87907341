{{- if eq (include "nodeseal.settings" . | fromJson).kind "Deployment" }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "nodeseal.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "nodeseal.selector" . | nindent 6 }}
{{- end }}
