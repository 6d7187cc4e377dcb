{{- if .Values.controller.enabled }}
{{- $this := list . "controller" }}
{{- $plurals := list }}
{{- $statuses := list }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $plurals = append $plurals (base $path | trimSuffix ".yaml") }}
{{- $statuses = append $statuses (printf "%s/status" (last $plurals)) }}
{{- end }}
{{ include "legation.account" (append $this "ClusterRole") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "legation.clusterMetadata" $this | nindent 2 }}
rules:
  # It patches only the finalizer.
  - {apiGroups: [consul.hashicorp.com], resources: {{ toJson $plurals }}, verbs: [list, watch, patch]}
  - {apiGroups: [consul.hashicorp.com], resources: {{ toJson $statuses }}, verbs: [patch]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "legation.metadata" $this | nindent 2 }}
spec:
  # One at a time, so that none writes an entry that another has just deleted.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "legation.selector" $this | nindent 6 }}
  template:
    metadata: {{- include "legation.podMetadata" $this | nindent 6 }}
    spec:
      {{- include "legation.podSpec" $this | nindent 6 }}
      serviceAccountName: {{ include "legation.name" . }}-controller
      initContainers:
        - {{- include "legation.dataplane" (list . "login") | nindent 10 }}
          restartPolicy: Always
          args: [run, --dns=off, --xds=off]
          resources: {{ toJson .Values.dataplane.resources }}
      containers:
        - {{- include "legation.container" (list . "injector") | nindent 10 }}
          args: [sync, --resync={{ .Values.controller.resync }}]
          resources: {{ toJson .Values.controller.resources }}
      volumes: {{- include "legation.dataplaneVolumes" (list . "login") | nindent 8 }}
{{- end }}
