{{/* The variables of kops-controller, the chart and the user. Of two with one name, the later stays. */}}
{{- define "nodeseal.env" -}}
{{- $it := index . 0 }}
{{- $all := (index . 1).env | default list }}
{{- $all = append $all (dict "name" "XDG_CACHE_HOME" "value" "/var/cache") }}
{{- $all = append $all (dict "name" "HOST_IP" "valueFrom" (dict "fieldRef" (dict "fieldPath" "status.hostIP"))) }}
{{- with $it.apiServer }}
  {{- $all = append $all (dict "name" "KUBERNETES_SERVICE_HOST" "value" .host) }}
  {{- $all = append $all (dict "name" "KUBERNETES_SERVICE_PORT" "value" (toString .port)) }}
{{- end }}
{{- $all = concat $all $it.env }}
{{- $last := dict }}
{{- range $index, $variable := $all }}{{ $_ := set $last $variable.name $index }}{{ end }}
{{- $kept := list }}
{{- range $index, $variable := $all }}
  {{- if eq $index (get $last $variable.name) }}{{ $kept = append $kept $variable }}{{ end }}
{{- end }}
{{- toYaml $kept }}
{{- end }}
