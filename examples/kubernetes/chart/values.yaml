image:
  # Holds server, dataplane and injector, as examples/images/build names them.
  repository: localhost/legation
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets, for the chart's own pods. An injected pod uses its own.
  pullSecrets: []

# It is in DNS names and certificates, and cannot be changed later.
datacenter: dc1
logLevel: info
logJson: false

# Where every pod of the chart may run.
nodeSelector: {}
tolerations: []
priorityClassName: ""

server:
  # 1, 3 or 5, each on a node of its own. To lower it by more than a minority loses the quorum.
  replicas: 3
  storage: 10Gi
  storageClass: ""
  # How long a pod that vanished stays in the catalog. It gets no traffic after about 10 s.
  reapAfter: 5m
  # Replaces the rule that keeps servers apart.
  affinity: {}
  # More keys of the server's config file.
  config: {}
  resources:
    requests: {cpu: 100m, memory: 256Mi}

injector:
  replicas: 2
  # Gives a sidecar to every pod that does not opt out, outside the excluded namespaces.
  byDefault: false
  # The webhook never sees these, so an injector that is down cannot block them. With byDefault, add every namespace
  # that the servers depend on, such as that of your storage.
  excludedNamespaces: [kube-system, kube-public, kube-node-lease, local-path-storage, openebs, gmp-system]
  # The control plane of a private GKE cluster reaches pods only on this one and 443. On Fargate it is taken.
  port: 10250
  # Annotations, without their prefix, for the pods that lack them. For example, sidecar-proxy-memory-limit: 256Mi
  defaults: {}
  certificateTTL: 24h
  resources:
    requests: {cpu: 25m, memory: 32Mi}

# Keeps config entries as their custom resources say.
controller:
  enabled: true
  # How often each entry is read, to undo a change that was made past its resource.
  resync: 1m
  resources:
    requests: {cpu: 25m, memory: 32Mi}

crds:
  # They are upgraded with the chart, and are kept when it is uninstalled.
  install: true

authMethod:
  # Where the servers have tokens reviewed.
  host: https://kubernetes.default.svc
  maxTokenTTL: 1h
  # Which service accounts may be the service of their name. To keep a second environment out of the mesh:
  #   serviceaccount.name != default and serviceaccount.namespace matches "^prod-"
  selector: serviceaccount.name != default

# A dataplane for operators, with no rights of its own. Reach it with kubectl exec or port-forward.
console:
  # Also gives it a Service. That is plain HTTP, so put TLS in front of it before tokens cross a network.
  service:
    enabled: false
    type: ClusterIP
    annotations: {}

# Serves the UI at /ui/ of the console. It shows only what a visitor's token allows.
ui:
  enabled: false

# Of each dataplane that the chart runs, but for gateways.
dataplane:
  resources:
    requests: {cpu: 10m, memory: 32Mi}

# By the name of their service, which no service account of another namespace can then log in as. For example:
#   edge:
#     kind: ingress-gateway  # or api-gateway, terminating-gateway, mesh-gateway
#     replicas: 2
#     service: {type: LoadBalancer, ports: [{port: 80, targetPort: 8080}]}
#   egress:
#     kind: terminating-gateway
#     linkedServices: [billing]  # those that its token may answer for
#   mesh-gateway:
#     kind: mesh-gateway
#     wan: {address: gateway.east.example.com, port: 443}
#     service: {type: LoadBalancer, ports: [{port: 443, targetPort: 8443}]}
# Each also takes resources, volumes and volumeMounts.
gateways: {}
