# A service. Its name in the mesh is that of its service account, and its port the first of its first container.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: api
---
apiVersion: v1
kind: Service
metadata:
  name: api
spec:
  selector: {app: api}
  ports:
    - {port: 80, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
spec:
  selector:
    matchLabels: {app: api}
  template:
    metadata:
      labels: {app: api}
      annotations:
        consul.hashicorp.com/connect-inject: "true"
    spec:
      serviceAccountName: api
      containers:
        - name: api
          image: busybox:1.37
          command: [sh, -c, "trap exit TERM; echo hello from api >/tmp/index.html; httpd -f -p 8080 -h /tmp & wait"]
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /, port: http}
            periodSeconds: 2
          # It answers the calls that are on their way as it leaves discovery.
          lifecycle:
            preStop: {sleep: {seconds: 2}}
