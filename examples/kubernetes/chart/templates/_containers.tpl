{{/* Each takes a list of the root and a word. */}}

{{/* The word is a binary. */}}
{{- define "legation.image" -}}
{{- $root := first . -}}
{{ $root.Values.image.repository }}/{{ last . }}:{{ $root.Values.image.tag | default $root.Chart.AppVersion }}
{{- end -}}

{{/* What every container of that binary has. It ends in its variables, so that more can follow. */}}
{{- define "legation.container" -}}
{{- $values := (first .).Values -}}
name: {{ last . }}
image: {{ include "legation.image" . | quote }}
imagePullPolicy: {{ $values.image.pullPolicy }}
command: [{{ last . }}]
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  readOnlyRootFilesystem: true
env:
  - {name: LEGATION_LOG_LEVEL, value: {{ $values.logLevel }}}
  - {name: LEGATION_LOG_JSON, value: {{ quote $values.logJson }}}
  - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
  - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
{{- end -}}

{{- define "legation.pinVariable" -}}
- name: LEGATION_CA_PIN
  valueFrom:
    configMapKeyRef: {name: {{ include "legation.name" (first .) }}-ca-pin, key: ca-pin}
{{- end -}}

{{/*
A dataplane, but for its arguments. The word is how it gets in: by "login" it has the rights of its service account, and
by "join" it has none. It ends in its mounts, so that more can follow.
*/}}
{{- define "legation.dataplane" -}}
{{- $root := first . -}}
{{ include "legation.container" (list $root "dataplane") }}
  - {name: LEGATION_NODE, value: "$(POD_NAME).{{ $root.Release.Namespace }}"}
  - {name: LEGATION_ADVERTISE, value: $(POD_IP)}
  - {name: LEGATION_SERVER, value: {{ include "legation.servers" $root }}}
  - {name: LEGATION_DATA_DIR, value: /var/lib/legation/data}
  - {name: LEGATION_ADMIN, value: "0.0.0.0:20200"}
  {{- include "legation.pinVariable" . | nindent 2 }}
  {{- if eq (last .) "login" }}
  - {name: LEGATION_LOGIN_METHOD, value: kubernetes}
  - {name: LEGATION_LOGIN_JWT_FILE, value: /etc/legation/token}
  {{- else }}
  - {name: LEGATION_JOIN_TOKEN_FILE, value: /etc/legation/join.token}
  {{- end }}
startupProbe: {httpGet: {path: /ready, port: 20200}, periodSeconds: 1, failureThreshold: 300}
readinessProbe: {httpGet: {path: /ready, port: 20200}, periodSeconds: 5}
volumeMounts:
  - {name: data, mountPath: /var/lib/legation}
  - {name: identity, mountPath: /etc/legation, readOnly: true}
{{- end -}}

{{- define "legation.dataplaneVolumes" -}}
- {name: data, emptyDir: {medium: Memory}}
- name: identity
  {{- if eq (last .) "login" }}
  projected:
    sources:
      - serviceAccountToken: {path: token, audience: legation, expirationSeconds: 3600}
  {{- else }}
  {{- include "legation.secretFile" (list (first .) "join.token") | nindent 2 }}
  {{- end }}
{{- end -}}

{{/* A volume with the one file of the cluster's Secret that the word names. */}}
{{- define "legation.secretFile" -}}
secret:
  secretName: {{ include "legation.name" (first .) }}-secrets
  defaultMode: 0440
  items: [{key: {{ last . }}, path: {{ last . }}}]
{{- end -}}
