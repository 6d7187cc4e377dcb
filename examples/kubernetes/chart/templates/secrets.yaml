{{- $name := include "legation.name" . }}
{{- $this := list . "secrets" }}
{{ include "legation.account" (append $this "Role") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "legation.metadata" $this | nindent 2 }}
rules:
  # Kubernetes cannot limit the making of a Secret to one name.
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], verbs: [get], resourceNames: [{{ $name }}-secrets]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create, patch], resourceNames: [{{ $name }}-ca-pin]}
---
{{ include "legation.job" $this }}
      serviceAccountName: {{ $name }}-secrets
      containers:
        - {{- include "legation.container" (list . "injector") | nindent 10 }}
          args: [secrets, --secret={{ $name }}-secrets, --config-map={{ $name }}-ca-pin]
          resources: {{ toJson .Values.injector.resources }}
