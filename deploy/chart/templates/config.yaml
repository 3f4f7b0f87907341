{{- $it := include "nodeseal.settings" . | fromJson }}
apiVersion: v1
kind: ConfigMap
data: {{- dict "nodeseal.yaml" $it.config | toYaml | nindent 2 }}
metadata: {{- include "nodeseal.metadata" . | nindent 2 }}
