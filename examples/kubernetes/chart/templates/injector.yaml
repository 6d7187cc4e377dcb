{{- $name := printf "%s-injector" (include "legation.name" .) }}
{{- $this := list . "injector" }}
{{ include "legation.account" (append $this "ClusterRole") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "legation.clusterMetadata" $this | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get, list, watch, patch]
---
apiVersion: v1
kind: Service
metadata: {{- include "legation.metadata" $this | nindent 2 }}
spec:
  selector: {{- include "legation.selector" $this | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: {{ .Values.injector.port }}}
---
{{ include "legation.disruptionBudget" $this }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "legation.metadata" $this | nindent 2 }}
spec:
  replicas: {{ .Values.injector.replicas }}
  selector:
    matchLabels: {{- include "legation.selector" $this | nindent 6 }}
  template:
    metadata: {{- include "legation.podMetadata" $this | nindent 6 }}
    spec:
      {{- include "legation.podSpec" $this | nindent 6 }}
      {{- include "legation.spread" $this | nindent 6 }}
      serviceAccountName: {{ $name }}
      containers:
        - {{- include "legation.container" $this | nindent 10 }}
            {{- include "legation.pinVariable" $this | nindent 12 }}
          args:
            - serve
            - --webhook-configuration={{ $name }}
            - --listen=0.0.0.0:{{ .Values.injector.port }}
            - --admin=0.0.0.0:8305
            - --certificate-ttl={{ .Values.injector.certificateTTL }}
            - --server={{ include "legation.servers" . }}
            - {{ printf "--image=%s" (include "legation.image" (list . "dataplane")) | quote }}
            - --image-pull-policy={{ .Values.image.pullPolicy }}
            {{- range $annotation, $value := .Values.injector.defaults }}
            - {{ printf "--default=%s=%v" $annotation $value | replace "$" "$$" | quote }}
            {{- end }}
          readinessProbe: {httpGet: {path: /ready, port: 8305}, periodSeconds: 2}
          livenessProbe: {httpGet: {path: /health, port: 8305}, periodSeconds: 10, timeoutSeconds: 5}
          resources: {{ toJson .Values.injector.resources }}
