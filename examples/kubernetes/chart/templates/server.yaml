{{- $name := printf "%s-server" (include "legation.name" .) }}
{{- $this := list . "server" }}
{{- $config := dict "datacenter" .Values.datacenter "reconnect_timeout" .Values.server.reapAfter "bootstrap_expect" .Values.server.replicas }}
{{- $config = mergeOverwrite $config .Values.server.config | toPrettyJson }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "legation.metadata" $this | nindent 2 }}
data:
  server.json: | {{- $config | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "legation.metadata" $this | nindent 2 }}
spec:
  clusterIP: None
  # No server is ready before they have found each other.
  publishNotReadyAddresses: true
  selector: {{- include "legation.selector" $this | nindent 4 }}
  ports:
    - {name: quic, port: 8300, protocol: UDP}
    - {name: tls, port: 8300, protocol: TCP}
    - {name: admin, port: 8305, protocol: TCP}
---
{{ include "legation.disruptionBudget" $this }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "legation.metadata" $this | nindent 2 }}
spec:
  serviceName: {{ $name }}
  replicas: {{ .Values.server.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "legation.selector" $this | nindent 6 }}
  template:
    metadata:
      {{- include "legation.podMetadata" $this | nindent 6 }}
        legation/config-checksum: {{ sha256sum $config | quote }}
    spec:
      {{- include "legation.podSpec" $this | nindent 6 }}
      automountServiceAccountToken: false
      affinity:
        {{- with .Values.server.affinity }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{- include "legation.selector" $this | nindent 18 }}
        {{- end }}
      containers:
        - {{- include "legation.container" $this | nindent 10 }}
          args:
            - run
            - --node=$(POD_NAME)
            - --listen=0.0.0.0:8300
            - --advertise=$(POD_IP)
            - --join={{ include "legation.servers" . }}
            - --data-dir=/var/lib/legation/data
            - --cluster-key-file=/etc/legation/secrets/cluster.key
            - --config-file=/etc/legation/config/server.json
          ports:
            - {name: admin, containerPort: 8305}
          readinessProbe: {httpGet: {path: /ready, port: admin}, periodSeconds: 2}
          livenessProbe: {httpGet: {path: /health, port: admin}, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 6}
          resources: {{ toJson .Values.server.resources }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/legation}
            - {name: key, mountPath: /etc/legation/secrets, readOnly: true}
            - {name: config, mountPath: /etc/legation/config, readOnly: true}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
        - name: key
          {{- include "legation.secretFile" (list . "cluster.key") | nindent 10 }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: {{ .Values.server.storage | quote }}}
        {{- with .Values.server.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
