{{- with .Values.service.type }}
apiVersion: v1
kind: Service
metadata: {{- include "nodeseal.metadata" $ | nindent 2 }}
  annotations: {{ toJson $.Values.service.annotations }}
spec:
  type: {{ . }}
  {{- if ne . "ClusterIP" }}
  {{- /* The host audits and paces its callers by their addresses. */}}
  externalTrafficPolicy: Local
  {{- end }}
  selector: {{- include "nodeseal.selector" $ | nindent 4 }}
  ports: [{name: join, port: 3988, targetPort: join}]
{{- end }}
