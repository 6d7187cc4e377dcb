# A caller. It lists no upstreams: it calls http://api as it would without a mesh.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: web
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
      annotations:
        consul.hashicorp.com/connect-inject: "true"
    spec:
      serviceAccountName: web
      containers:
        - name: web
          image: busybox:1.37
          command: [sh, -c, "trap exit TERM; sleep 1000000 & wait"]
