{{- range $name, $gateway := .Values.gateways }}
{{- $this := list $ (printf "gateway-%s" $name) }}
{{- $service := dict "name" $name "kind" $gateway.kind }}
{{- if has $gateway.kind (list "mesh-gateway" "terminating-gateway") }}
{{- $_ := set $service "port" 8443 }}
{{- end }}
{{- if or (eq $name "default") (hasPrefix (printf "%s-" (include "legation.name" $)) $name) }}
{{- fail (printf "gateways.%s would have the service account of something else" $name) }}
{{- end }}
{{- if and $gateway.linkedServices (ne $gateway.kind "terminating-gateway") }}
{{- fail (printf "gateways.%s.linkedServices is only for a terminating-gateway" $name) }}
{{- end }}
{{- with $gateway.wan }}
{{- $_ := set $service "tagged_addresses" (dict "wan" .) }}
{{- end }}
{{- if and (eq $gateway.kind "mesh-gateway") $.Values.server.config.primary_datacenter }}
{{- $_ := set $service "meta" (dict "consul-wan-federation" "1") }}
{{- end }}
{{- $config := dict "service" $service | toPrettyJson }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ quote $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "legation.labels" $this | nindent 4 }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "legation.metadata" $this | nindent 2 }}
data:
  gateway.json: | {{- $config | nindent 4 }}
---
{{ include "legation.disruptionBudget" $this }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "legation.metadata" $this | nindent 2 }}
spec:
  replicas: {{ dig "replicas" 2 $gateway }}
  selector:
    matchLabels: {{- include "legation.selector" $this | nindent 6 }}
  template:
    metadata:
      {{- include "legation.podMetadata" $this | nindent 6 }}
        legation/config-checksum: {{ sha256sum $config | quote }}
    spec:
      {{- include "legation.podSpec" $this | nindent 6 }}
      {{- include "legation.spread" $this | nindent 6 }}
      serviceAccountName: {{ quote $name }}
      automountServiceAccountToken: false
      containers:
        - {{- include "legation.dataplane" (list $ "login") | nindent 10 }}
            - {name: config, mountPath: /etc/legation.d, readOnly: true}
            {{- with $gateway.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          args: [run, --config-file=/etc/legation.d/gateway.json, --dns=off]
          # A Service goes on sending connections for a moment after its pod is told to stop.
          lifecycle: {preStop: {sleep: {seconds: 5}}}
          resources: {{ $gateway.resources | default (dict "requests" (dict "cpu" "100m" "memory" "128Mi")) | toJson }}
      volumes:
        {{- include "legation.dataplaneVolumes" (list $ "login") | nindent 8 }}
        - {name: config, configMap: {name: {{ include "legation.name" $ }}-gateway-{{ $name }}}}
        {{- with $gateway.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- with $gateway.service }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "legation.metadata" $this | nindent 2 }}
  annotations: {{ .annotations | default dict | toJson }}
spec:
  type: {{ .type | default "ClusterIP" }}
  selector: {{- include "legation.selector" $this | nindent 4 }}
  ports:
    {{- range .ports }}
    - {{ merge (dict "name" (printf "port-%v" .port)) . | toJson }}
    {{- end }}
{{- end }}
{{- end }}
