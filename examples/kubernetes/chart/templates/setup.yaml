{{- $name := include "legation.name" . }}
{{- $this := list . "setup" }}
{{- $reviewer := list . "reviewer" }}
{{ include "legation.account" (append $reviewer "ClusterRole") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "legation.clusterMetadata" $reviewer | nindent 2 }}
rules:
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
---
# The auth method keeps this token, with which the servers ask whose a pod's token is.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  {{- include "legation.metadata" $reviewer | nindent 2 }}
  annotations:
    kubernetes.io/service-account.name: {{ $name }}-reviewer
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "legation.metadata" $this | nindent 2 }}
data:
  acls.json: | {{- include "legation.acls" . | nindent 4 }}
---
{{ include "legation.job" $this }}
      automountServiceAccountToken: false
      initContainers:
        - {{- include "legation.dataplane" (list . "join") | nindent 10 }}
          restartPolicy: Always
          args: [run, --dns=off, --xds=off]
          resources: {{ toJson .Values.dataplane.resources }}
      containers:
        - {{- include "legation.container" (list . "injector") | nindent 10 }}
          args: [setup, --file=/setup/acls.json, --token-file=/admin/admin.token, --reviewer-dir=/reviewer]
          resources: {{ toJson .Values.injector.resources }}
          volumeMounts:
            - {name: setup, mountPath: /setup, readOnly: true}
            - {name: admin, mountPath: /admin, readOnly: true}
            - {name: reviewer, mountPath: /reviewer, readOnly: true}
      volumes:
        {{- include "legation.dataplaneVolumes" (list . "join") | nindent 8 }}
        - {name: setup, configMap: {name: {{ $name }}-setup}}
        - name: admin
          {{- include "legation.secretFile" (list . "admin.token") | nindent 10 }}
        - name: reviewer
          secret:
            secretName: {{ $name }}-reviewer
            defaultMode: 0440
            # Naming them holds the pod back until Kubernetes has filled them in.
            items: [{key: token, path: token}, {key: ca.crt, path: ca.crt}]
