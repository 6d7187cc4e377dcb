{{/* What `injector setup` is given. */}}
{{- define "legation.acls" -}}
{{- $name := include "legation.name" . -}}

{{/* The rules of the chart's own service accounts, beyond those that any gets. */}}
{{- $grants := dict -}}
{{- if .Values.controller.enabled -}}
  {{/* In the default namespace, its node identity's rule would win over one for every namespace. */}}
  {{- $services := `service_prefix "" { policy = "write" intentions = "write" }` -}}
  {{- $lines := list `mesh = "write"` $services (printf `namespace_prefix "" { %s }` $services) -}}
  {{- $_ := set $grants (printf "%s-controller" $name) $lines -}}
{{- end -}}
{{- range $account, $gateway := .Values.gateways -}}
  {{- $lines := list (printf `service %q { policy = "write" }` $account) `service_prefix "" { policy = "read" }` `node_prefix "" { policy = "read" }` -}}
  {{- $lines = append $lines (eq $gateway.kind "mesh-gateway" | ternary `mesh = "write"` `mesh = "read"`) -}}
  {{- range $gateway.linkedServices -}}
    {{- $lines = append $lines (eq . "*" | ternary `service_prefix "" { policy = "write" }` (printf `service %q { policy = "write" }` .)) -}}
  {{- end -}}
  {{- $_ := set $grants $account $lines -}}
{{- end -}}

{{- $node := dict "BindType" "node" "BindName" "${pod.name}.${serviceaccount.namespace}" -}}
{{- $ours := printf "serviceaccount.namespace == %q" .Release.Namespace -}}
{{- $admitted := .Values.authMethod.selector | default "pod.name is not empty" | printf "(%s)" -}}
{{- $policies := dict -}}
{{- $rules := list -}}
{{- range $account, $lines := $grants -}}
  {{- $policy := printf "kubernetes-%s" $account -}}
  {{- $selector := printf "%s and serviceaccount.name == %q" $ours $account -}}
  {{- $_ := set $policies $policy (join "\n" $lines) -}}
  {{- $rules = append $rules (dict "Selector" $selector "BindType" "policy" "BindName" $policy) -}}
  {{- $rules = append $rules (merge (dict "Selector" $selector) $node) -}}
  {{/* No account of another namespace may pass for it. */}}
  {{- $admitted = printf "%s and serviceaccount.name != %q" $admitted $account -}}
{{- end -}}
{{- $rules = append $rules (dict "Selector" $admitted "BindType" "service" "BindName" "${serviceaccount.name}") -}}
{{- $rules = append $rules (merge (dict "Selector" $admitted) $node) -}}

{{- $config := dict "Host" .Values.authMethod.host "BoundAudiences" (list "legation") -}}
{{- $method := dict "Name" "kubernetes" "Type" "kubernetes" "MaxTokenTTL" .Values.authMethod.maxTokenTTL "Config" $config -}}
{{- dict "authMethod" $method "policies" $policies "bindingRules" $rules | toPrettyJson -}}
{{- end -}}
