{{- $this := list . "console" }}
{{- $service := .Values.console.service }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "legation.metadata" $this | nindent 2 }}
spec:
  replicas: 1
  selector:
    matchLabels: {{- include "legation.selector" $this | nindent 6 }}
  template:
    metadata: {{- include "legation.podMetadata" $this | nindent 6 }}
    spec:
      {{- include "legation.podSpec" $this | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - {{- include "legation.dataplane" (list . "join") | nindent 10 }}
          args: [run, --dns=off, --xds=off, --ui={{ .Values.ui.enabled }}, --http={{ $service.enabled | ternary "0.0.0.0" "127.0.0.1" }}]
          resources: {{ toJson .Values.dataplane.resources }}
      volumes: {{- include "legation.dataplaneVolumes" (list . "join") | nindent 8 }}
{{- if $service.enabled }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "legation.metadata" $this | nindent 2 }}
  annotations: {{ toJson $service.annotations }}
spec:
  type: {{ $service.type }}
  selector: {{- include "legation.selector" $this | nindent 4 }}
  ports:
    - {name: http, port: 8500}
{{- end }}
