{{- $inject := "consul.hashicorp.com/connect-inject" }}
{{- $isAnnotated := printf "has(object.metadata.annotations) && %q in object.metadata.annotations" $inject }}
{{- $isOptedOut := printf `%s && object.metadata.annotations[%q].lowerAscii() in ["false", "f", "0"]` $isAnnotated $inject }}
{{- $byDefault := .Values.injector.byDefault }}
# The API server calls the injector only about a pod that is to get a sidecar, so an injector that is down blocks no other.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "legation.clusterMetadata" (list . "injector") | nindent 2 }}
  annotations:
    # AKS would otherwise take over the selectors, and the next upgrade would conflict with it.
    admissions.enforcer/disabled: "true"
webhooks:
  {{- range $scope := $byDefault | ternary (list "namespaces") (list "namespaces" "pods") }}
  - name: {{ $scope }}.injector.legation.internal
    admissionReviewVersions: [v1]
    sideEffects: None
    # A pod that started without its sidecar would be outside the mesh, and open to any caller.
    failurePolicy: Fail
    timeoutSeconds: 10
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    clientConfig:
      service:
        name: {{ include "legation.name" $ }}-injector
        namespace: {{ $.Release.Namespace | quote }}
        path: {{ eq $scope "pods" | ternary "/mutate" "/mutate/all" }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: {{ toJson $.Values.injector.excludedNamespaces }}}
        {{- if $byDefault }}
        - {key: {{ $inject }}, operator: NotIn, values: ["false"]}
        {{- else if eq $scope "pods" }}
        - {key: {{ $inject }}, operator: NotIn, values: ["true", "false"]}
        {{- else }}
        - {key: {{ $inject }}, operator: In, values: ["true"]}
        {{- end }}
    matchConditions:
      - {name: has-not-opted-out, expression: {{ printf "!(%s)" $isOptedOut | quote }}}
      {{- if eq $scope "pods" }}
      - {name: is-annotated, expression: {{ quote $isAnnotated }}}
      {{- else }}
      - {name: can-have-one, expression: {{ printf "!has(object.spec.hostNetwork) || !object.spec.hostNetwork || %s" $isAnnotated | quote }}}
      {{- end }}
  {{- end }}
