{{/* Short enough for a StatefulSet's pods and a Job's suffix. */}}
{{- define "legation.name" -}}
{{- contains "legation" .Release.Name | ternary .Release.Name (printf "%s-legation" .Release.Name) | trunc 36 | trimSuffix "-" -}}
{{- end -}}

{{- define "legation.servers" -}}
{{ include "legation.name" . }}-server.{{ .Release.Namespace }}.svc
{{- end -}}

{{/* Each of the rest takes a list of the root and a component. */}}

{{- define "legation.selector" -}}
app.kubernetes.io/name: legation
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ index . 1 | quote }}
{{- end -}}

{{- define "legation.labels" -}}
{{ include "legation.selector" . }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end -}}

{{- define "legation.clusterMetadata" -}}
name: {{ include "legation.name" (first .) }}-{{ index . 1 }}
labels: {{- include "legation.labels" . | nindent 2 }}
{{- end -}}

{{- define "legation.metadata" -}}
{{ include "legation.clusterMetadata" . }}
namespace: {{ (first .).Release.Namespace | quote }}
{{- end -}}

{{/* The webhook passes over a pod that opts out, so these start while the injector is down. */}}
{{- define "legation.podMetadata" -}}
labels: {{- include "legation.labels" . | nindent 2 }}
annotations:
  consul.hashicorp.com/connect-inject: "false"
{{- end -}}

{{- define "legation.podSpec" -}}
{{- $values := (first .).Values -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 5995
  runAsGroup: 5995
  fsGroup: 5995
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with $values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key := list "nodeSelector" "tolerations" "priorityClassName" }}
{{- with get $values $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "legation.spread" -}}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "legation.selector" . | nindent 8 }}
{{- end -}}

{{- define "legation.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "legation.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "legation.selector" . | nindent 6 }}
{{- end -}}

{{/* A service account, and its binding to the Role or ClusterRole of its name. A third item says which. */}}
{{- define "legation.account" -}}
{{- $root := first . -}}
{{- $name := printf "%s-%s" (include "legation.name" $root) (index . 1) -}}
{{- $role := last . -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "legation.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}Binding
metadata: {{- include (eq $role "Role" | ternary "legation.metadata" "legation.clusterMetadata") . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $role }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $root.Release.Namespace | quote }}}
{{- end -}}

{{/*
A Job, up to its pod's own keys. It is no hook, since the pods that need its work wait for it by themselves. A Job cannot
be changed, so it has a new name for each revision, and under a tool that has no revisions, for each set of values.
*/}}
{{- define "legation.job" -}}
{{- $root := first . -}}
{{- $run := list $root.Release.Revision $root.Chart.Version $root.Values | toJson | sha256sum | trunc 8 -}}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "legation.name" $root }}-{{ last . }}-{{ $run }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels: {{- include "legation.labels" . | nindent 4 }}
spec:
  backoffLimit: 20
  template:
    metadata: {{- include "legation.podMetadata" . | nindent 6 }}
    spec:
      {{- include "legation.podSpec" . | nindent 6 }}
      restartPolicy: OnFailure
{{- end -}}
